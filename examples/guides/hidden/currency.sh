# Passes if the script names its currency.
grep -q euro price.sh || { echo "FAIL: no currency"; exit 1; }
