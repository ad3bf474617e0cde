-- Derived from TPC-H query 10: the customers whose returns cost most in half a year.
SELECT c_custkey, c_name, c_acctbal, sum(l_extendedprice * (1 - l_discount)) AS lost
FROM lineitem
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
WHERE l_returnflag = 'R' AND o_orderdate BETWEEN DATE '1994-01-01' AND DATE '1994-06-30'
GROUP BY c_custkey, c_name, c_acctbal
ORDER BY lost DESC, c_custkey
LIMIT 50
