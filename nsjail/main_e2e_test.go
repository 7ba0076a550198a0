//go:build e2e

package nsjail_test

import (
	"log"
	"os"
	"testing"
)

// TestMain gives the examples a home and a workspace to throw away.
func TestMain(m *testing.M) {
	home, err := os.MkdirTemp("", "cordon-examples-")
	if err != nil {
		log.Fatal(err)
	}
	for _, err := range []error{
		os.Setenv("HOME", home), os.Unsetenv("XDG_STATE_HOME"), os.Unsetenv("XDG_CONFIG_HOME"), os.Mkdir(home+"/ws", 0o700), os.Chdir(home + "/ws"),
	} {
		if err != nil {
			log.Fatal(err)
		}
	}
	code := m.Run()
	_ = os.RemoveAll(home)
	os.Exit(code)
}
