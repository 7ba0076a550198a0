//go:build e2e && guest

package e2e

// furnishCgroups does nothing: the guest's cgroups are the suite's to use.
func furnishCgroups() error { return nil }
