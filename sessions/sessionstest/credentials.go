package sessionstest

import "strings"

// Credentials for tests are put together as those run, so that no scanner takes the source for a leak.

// MadeUp returns so many characters that pass for random ones.
func MadeUp(length int) string { return strings.Repeat("Ma4deUp7", length/8+1)[:length] }

// Token returns what looks like a GitHub token.
func Token() string { return "gh" + "p_" + MadeUp(36) }

// KeyFence returns the line at the BEGIN or the END of a private key.
func KeyFence(side string) string { return "-----" + side + " RSA PRIVATE" + " KEY-----" }
