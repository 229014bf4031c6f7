"""`sql`: a query becomes a plan of the other statistics. It adds no mechanism and no estimator."""
