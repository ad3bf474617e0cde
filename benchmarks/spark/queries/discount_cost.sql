-- Derived from TPC-H query 6: what a year's discounts on small quantities cost.
SELECT count(*) AS items, sum(l_extendedprice * l_discount) AS cost
FROM lineitem
WHERE l_shipdate BETWEEN DATE '1996-01-01' AND DATE '1996-12-31' AND l_discount >= 0.04 AND l_quantity < 25
