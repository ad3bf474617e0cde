-- Derived from TPC-H query 18: the dearest of the orders for a very large quantity.
WITH large AS (
    SELECT l_orderkey, sum(l_quantity) AS quantity FROM lineitem GROUP BY l_orderkey HAVING quantity > 270
)
SELECT o_orderkey, o_custkey, o_totalprice, quantity
FROM large
JOIN orders ON o_orderkey = l_orderkey
ORDER BY o_totalprice DESC, o_orderkey
LIMIT 100
