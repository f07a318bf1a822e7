expect() {
    want=$1
    shift
    got=$(sh price.sh "$@")
    [ "$got" = "$want" ] || { echo "FAIL: price $* is $got, not $want"; exit 1; }
}
expect 1499 500 2
expect 5000 2500 2
echo ok
