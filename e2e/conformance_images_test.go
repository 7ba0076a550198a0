//go:build e2e

package e2e

import (
	"testing"

	"github.com/cordon/cordon/profiles"
)

func TestToolImageUnderEachEngine(t *testing.T) {
	asEach(t, func(w *world) {
		w.importRoot("tiny", tarFile("etc/release", "tiny\n"))
		flags := []string{"--image", "tiny", "--home", "one"}
		for _, engine := range []profiles.Engine{profiles.EngineLandlock, profiles.EngineHost} {
			w.withEngine(engine).run("echo ran", flags...).refuses("image").prints("")
		}
		flags = append(flags, "--net", "none")
		want := "tiny\n"
		for _, engine := range []profiles.Engine{profiles.EngineRunc, profiles.EngineRunsc, profiles.EngineNamespaces} {
			r := w.withEngine(engine)
			if engine != profiles.EngineNamespaces {
				r.line[0] = bin + "/cgo/cordon"
				r.run("echo ran", flags...).refuses("no C library").prints("")
				r.line[0] = "cordon"
			}
			want += string(engine) + "\n"
			r.run("set -e; echo "+string(engine)+
				" >>/etc/release; chown 5:5 /etc/release; cat /etc/release; id -u; test ! -e /usr/lib", flags...).
				succeeds().prints(want + "0\n")
		}
	})
}
