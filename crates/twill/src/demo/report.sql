SELECT r_name AS region,
       count(*) AS order_lines,
       sum(l_extendedprice * (1 - l_discount))::numeric(20, 2) AS revenue,
       sum(CASE WHEN o_orderdate > date '1999-01-01' THEN 1 ELSE 0 END) AS live_lines
FROM lineitem
JOIN orders ON o_orderkey = l_orderkey
JOIN customer ON c_custkey = o_custkey
JOIN nation ON n_nationkey = c_nationkey
JOIN region ON r_regionkey = n_regionkey
GROUP BY r_name
ORDER BY r_name
