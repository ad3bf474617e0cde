-- Derived from TPC-H query 1: what has shipped, by its state.
SELECT l_returnflag, l_linestatus, count(*) AS items, sum(l_quantity) AS quantity,
       sum(l_extendedprice * (1 - l_discount)) AS revenue, avg(l_discount) AS discount
FROM lineitem
WHERE l_shipdate < DATE '1998-09-01'
GROUP BY l_returnflag, l_linestatus
ORDER BY l_returnflag, l_linestatus
