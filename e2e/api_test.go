//go:build e2e

package e2e

import "testing"

// The tests are in client/, which is another module.
func TestToolGoAPIFromAnotherModule(t *testing.T) {
	asEach(t, func(w *world) {
		w.namedSession("")
		// With no cordon to be found: the program is its own init and supervisor.
		w.host("mkdir ~/app; cp " + bin + "/client.test " + bin + "/cordon-proxy ~/app/")
		w.exec("PATH=/usr/bin:/bin", w.home+"/app/client.test").exits(0).prints("from the sandbox\nPASS\n")
		w.awaitNoProcess()
	})
}
