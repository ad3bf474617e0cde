-- Derived from TPC-H query 13: how many customers have each number of ordinary orders.
WITH placed AS (
    SELECT c_custkey, count(o_orderkey) AS placed_orders
    FROM customer
    LEFT JOIN orders ON o_custkey = c_custkey AND o_comment NOT LIKE '%unusual%deposits%'
    GROUP BY c_custkey
)
SELECT placed_orders, count(*) AS customers
FROM placed
GROUP BY placed_orders
ORDER BY placed_orders
