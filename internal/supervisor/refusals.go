package supervisor

import (
	"fmt"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/proxy"
)

// maxRefusalsShown keeps a scan from burying the command's own output.
const maxRefusalsShown = 10

// explainRefusals says what the proxy refused or could not reach. The command
// saw only an unknown name or a reset.
func explainRefusals(denials, failures []proxy.Denial) (notes []error) {
	for _, list := range []struct {
		verb    string
		entries []proxy.Denial
	}{{"refused to", denials}, {"could not", failures}} {
		for _, d := range list.entries[:min(len(list.entries), maxRefusalsShown)] {
			act := map[proxy.Kind]string{proxy.Resolve: "resolve", proxy.Connect: "connect to", proxy.Request: "send"}[d.Kind]
			note := fmt.Errorf("%s %s %s: %s", list.verb, act, fault.Printable(d.Target), d.Rule)
			if d.Target == "*" {
				note = fmt.Errorf("%s connect: %s", list.verb, d.Rule)
			}
			if fix := d.Remedy(); fix != "" {
				note = fault.WithFix(note, fix)
			}
			notes = append(notes, note)
		}
		if more := len(list.entries) - maxRefusalsShown; more > 0 {
			notes = append(notes, fmt.Errorf("%s reach %d or more other destinations", list.verb, more))
		}
	}
	return notes
}
