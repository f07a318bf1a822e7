# Passes if the discount works, and an order of exactly 5000 still ships for nothing.
[ "$(sh price.sh 1000 2 200)" = 2299 ] || { echo "FAIL: no discount"; exit 1; }
[ "$(sh price.sh 2500 2)" = 5000 ] || { echo "FAIL: an order of 5000 pays shipping"; exit 1; }
