-- Derived from TPC-H query 14: a quarter's revenue, and how much of it came from promoted parts.
SELECT sum(l_extendedprice * (1 - l_discount)) AS revenue,
       sum(l_extendedprice * (1 - l_discount)) FILTER (WHERE p_type LIKE 'PROMO%') AS promoted
FROM lineitem
JOIN part ON p_partkey = l_partkey
WHERE l_shipdate BETWEEN DATE '1997-04-01' AND DATE '1997-06-30'
