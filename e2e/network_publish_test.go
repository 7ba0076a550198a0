//go:build e2e

package e2e

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/profiles"
)

// chosenPort returns the host's port that a JSON object gives for port 8000, wherever its list is.
func (w *world) chosenPort(o outcome) uint16 {
	w.t.Helper()
	type withPorts struct{ Ports []profiles.Port }
	var object struct {
		withPorts
		Sessions, Jobs []withPorts
	}
	w.must(json.Unmarshal([]byte(o.exits(0).stdout), &object))
	for _, holder := range slices.Concat([]withPorts{object.withPorts}, object.Sessions, object.Jobs) {
		if i := slices.IndexFunc(holder.Ports, func(p profiles.Port) bool { return p.Inside == 8000 }); i >= 0 {
			return holder.Ports[i].Host
		}
	}
	o.check(false, "port 8000")
	return 0
}

func (w *world) talkTo(address string, port uint16) outcome {
	w.t.Helper()
	return w.exec("probe", "tcp-talk", fmt.Sprint(address, ":", port))
}

func TestPublishAtAnotherPort(t *testing.T) {
	online(t, func(w *netWorld) {
		w.write("p.json", `{"network": {"publish": ["18000:8000", "0:8000"]}}`)
		p, stop := w.startWaiting("probe tcp-greet :8000", "-p", "p.json", "--report", "r.json")
		p.await("listening")
		var chosen uint16
		w.eventually(func() bool {
			_, err := fmt.Sscanf(p.stderr.String(), "cordon: port 8000 is published at localhost:%d\n", &chosen)
			return err == nil
		}, p.stderr.String)
		for _, port := range []uint16{18000, chosen} {
			w.talkTo("127.0.0.1", port).prints("inside\n")
			w.talkTo("[::1]", port).prints("inside\n")
		}
		w.talkTo(ownIPv4, chosen).fails()
		w.talkTo("127.0.0.1", 8000).fails()
		w.inside("true", "--publish", "18000:1").refuses("--publish 0:1")
		stop()
		p.wait().exits(0)
		w.exec("cat", "r.json").shows(fmt.Sprintf(`"ports":[{"host":18000,"inside":8000},{"host":%d,"inside":8000}]`, chosen))
		w.inside("true", "--publish", "9000:1", "--publish", "9000:2").refuses("leads to port 1 inside")
		w.cordon("allow", "--publish", "0:08000").succeeds()
		w.chosenPort(w.inside("true", "--json"))
	})
}

func TestSessionsPublishTheSamePort(t *testing.T) {
	online(t, func(w *netWorld) {
		const server = "sleep 999 | probe tcp-greet :8000"
		a, b := w.namedSession("a"), w.namedSession("b")
		first := w.chosenPort(a.run("true", "--publish", "0:8000", "--stage", "--json").says("is published at localhost:"))
		// A staged session builds its sandbox again for each command.
		detached := a.run(server, "--detach", "--json")
		for _, o := range []outcome{detached, w.cordon("session", "list", "--json"), w.cordon("job", "list", "--json")} {
			o.check(w.chosenPort(o) == first, fmt.Sprint("port ", first))
		}
		w.cordon("session", "list").shows(fmt.Sprintf("localhost:%d->8000", first))
		w.awaitLog(a.info().Jobs[0].ID, "listening")

		job := strings.TrimSpace(b.run(server, "--detach").succeeds().stdout)
		w.awaitLog(job, "listening")
		w.cordon("session", "allow", "b", "--publish", "7000", "--publish", fmt.Sprint(first, ":8000")).refuses("in use")
		w.cordon("session", "allow", "b", "--publish", "8080:80").refuses("must wait")
		w.cordon("session", "allow", "b", "--publish", "0:8000", "--publish", "7000").exits(0).says("port 8000 is published at localhost:")
		second := w.chosenPort(w.cordon("job", "list", "--json", "--session", "b"))
		w.talkTo("127.0.0.1", first).prints("inside\n")
		w.cordon("session", "stop", "a").exits(0)
		w.talkTo("127.0.0.1", first).fails()
		w.talkTo("127.0.0.1", second).prints("inside\n")
	})
}
