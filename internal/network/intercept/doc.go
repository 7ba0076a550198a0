// Package intercept ends TLS for the hosts that have a bound secret or a request rule. It judges each request, puts
// secrets into its headers, and takes them out of the response. It runs on the host, in cordon-proxy alone, and trusts
// neither the client nor the server. It dials nothing itself.
//
//	command ──TCP──▶ proxy ──descriptor──▶ cordon-proxy ──"dial"──▶ proxy ──descriptor──▶ server
//
// A connection takes these steps:
//
//   - The plan chooses the CAs that may vouch for real servers. It leaves out any file that a sandbox could have written
//     (plan/roots.go).
//   - The proxy starts the companion, cordon-proxy, beside init. That makes the sandbox's CA, and sends the certificate
//     back (proxy/interception.go, cmd/cordon-proxy/http.go).
//   - The proxy checks a connection's host, and passes the socket on with what it has read ahead (proxy/handover.go).
//   - Before it reads its first connection, the companion loads the CAs and a seccomp allow list
//     (cmd/cordon-proxy/confine.go). It is not dumpable, and writes no core file.
//   - It ends TLS, judges each request, and asks for a server. The proxy dials that connection's host, with the guard
//     and the company's proxy. Each server beyond the first counts as one more connection.
//   - Each request goes back as an event, for the denials, the Result and the log (proxy/companion.go).
//
// So that nothing hides a value from the search of a response, the companion decodes the response and its gRPC messages,
// and widens a Range and trims the answer. A stored .tar.gz passes unchanged unless it holds the value. Data that is
// held back never waits past a blank line or the end of a message.
//
// If the companion is silent for 24 seconds while something depends on it, the proxy kills it. A dead one is not
// replaced, since the CA's key has gone with it: its hosts stay unreachable until a session is idle and builds its
// sandbox again. For the same reason, a grant that intercepts one more host needs a new sandbox.
package intercept
