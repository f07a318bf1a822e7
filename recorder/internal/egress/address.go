package egress

import "net/netip"

// The kinds of address. Only public ones are reached by a name or a wildcard.
const (
	public    = "public"
	loopback  = "loopback"
	private   = "private"
	linkLocal = "link-local"
	reserved  = "reserved"
)

var (
	// sharedSpace is carrier-grade NAT's, which private overlay networks and some clouds use too.
	sharedSpace    = netip.MustParsePrefix("100.64.0.0/10")
	reservedSpaces = []netip.Prefix{
		netip.MustParsePrefix("0.0.0.0/8"), netip.MustParsePrefix("192.0.0.0/24"), netip.MustParsePrefix("240.0.0.0/4"),
		netip.MustParsePrefix("2001::/32"), // Teredo
		// Azure's platform address is public in form, but local to each of its hosts.
		netip.MustParsePrefix("168.63.129.16/32"),
	}
	globalIPv6 = netip.MustParsePrefix("2000::/3")
	nat64      = netip.MustParsePrefix("64:ff9b::/96")
	sixToFour  = netip.MustParsePrefix("2002::/16")
)

// classify returns an address's kind. One that stands for an IPv4 address has the kind of that.
func classify(address netip.Addr) string {
	address = address.WithZone("").Unmap()
	switch raw := address.As16(); {
	case nat64.Contains(address):
		return classify(netip.AddrFrom4([4]byte(raw[12:])))
	case sixToFour.Contains(address):
		return classify(netip.AddrFrom4([4]byte(raw[2:6])))
	case address.IsLoopback():
		return loopback
	case address.IsLinkLocalUnicast():
		return linkLocal
	case address.IsPrivate() || sharedSpace.Contains(address):
		return private
	case !address.IsGlobalUnicast() || address.Is6() && !globalIPv6.Contains(address):
		return reserved
	}
	for _, space := range reservedSpaces {
		if space.Contains(address) {
			return reserved
		}
	}
	return public
}

// IsPrivate says whether an address is on a private network, as a company's mirror may be.
func IsPrivate(address netip.Addr) bool { return classify(address) == private }
