//go:build !e2e

package nsjail_test

import (
	"flag"
	"log"
	"testing"
)

// The examples launch sandboxes, so they run with the end-to-end tests. The unit tests must pass inside one.
func TestMain(m *testing.M) {
	if err := flag.Set("test.skip", "^Example"); err != nil {
		log.Fatal(err)
	}
	m.Run()
}
