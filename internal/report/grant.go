package report

// Wanted returns the access that would lift a denial: "read" or "write" and a path of the
// host's, "connect" and a host, or "request" and a request rule.
// act is empty for a denial that no such grant lifts.
func Wanted(d Denial) (act, unsafeTarget string) {
	switch {
	case len(d.flags) == 0 || d.Target == Unnamed || d.First != "":
	case d.flags[0].Name == "ssh": // a connection alone would not do, and keys are not lent on a command's say
	case d.Kind == Resolve || d.Kind == Connect:
		return string(Connect), d.Target
	case d.Kind == Request:
		// The rule may differ from the target, as for a WebSocket or the start of a push.
		if last := d.flags[len(d.flags)-1]; last.Name == "allow-request" {
			return string(Request), last.Value
		}
		return string(Request), d.Target
	case len(d.flags) == 1 && isFileGrant(d.flags[0]):
		return d.flags[0].Name, d.flags[0].Value
	}
	return "", ""
}
