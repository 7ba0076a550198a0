//go:build e2e && guest

package e2e

import (
	"errors"
	"os"
	"strings"
)

// setUpCgroups leaves the cgroups open, once it is sure that they are the guest's.
func setUpCgroups() error {
	options, err := os.ReadFile("/proc/cmdline")
	if err == nil && !strings.Contains(string(options), " cordon_cgroups=") {
		return errors.New("the tests with the guest tag change the machine's cgroups and swap: run scripts/test-vm")
	}
	return err
}
