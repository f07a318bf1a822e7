# Passes if FEE sets the fee, and an order of exactly 5000 still ships for nothing.
[ "$(FEE=1 sh price.sh 500 2)" = 1001 ] || { echo "FAIL: FEE is ignored"; exit 1; }
[ "$(sh price.sh 2500 2)" = 5000 ] || { echo "FAIL: an order of 5000 pays shipping"; exit 1; }
