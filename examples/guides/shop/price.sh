# Prints the price of an order, in cents: price.sh UNIT COUNT
total=$(($1 * $2))
shipping=499
if [ "$total" -ge 5000 ]; then shipping=0; fi
echo $((total + shipping))
