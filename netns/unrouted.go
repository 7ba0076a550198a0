package netns

import (
	"os"
	"slices"
	"strings"
)

// TriedToLeave reports whether a program in the caller's namespace, which has
// only loopback, has tried to reach beyond it. The kernel's counters tell, so
// nothing has to watch the programs.
func TriedToLeave() bool {
	ipv4, _ := os.ReadFile("/proc/self/net/snmp") // what cannot be read counts nothing
	ipv6, _ := os.ReadFile("/proc/self/net/snmp6")
	return countsAttempt(string(ipv4), string(ipv6))
}

func countsAttempt(snmp, snmp6 string) bool {
	// A line of names is followed by a line of values. A datagram to a closed
	// port is how a query to a resolver on the host's loopback ends.
	lines := strings.Split(snmp, "\n")
	for i := 0; i+1 < len(lines); i += 2 {
		names, values := strings.Fields(lines[i]), strings.Fields(lines[i+1])
		for _, counter := range []string{"OutNoRoutes", "NoPorts"} {
			if at := slices.Index(names, counter); at >= 0 && at < len(values) && values[at] != "0" {
				return true
			}
		}
	}
	words := strings.Fields(snmp6)
	at := slices.Index(words, "Ip6OutNoRoutes")
	return at >= 0 && at+1 < len(words) && words[at+1] != "0"
}
