package fsat

import (
	"bytes"
	"os"
	"strconv"
)

// Umask reads the process's without setting it, which another thread would feel.
func Umask() uint32 {
	status, _ := os.ReadFile("/proc/self/status")
	_, rest, _ := bytes.Cut(status, []byte("\nUmask:\t"))
	mask, err := strconv.ParseUint(string(rest[:min(4, len(rest))]), 8, 12)
	if err != nil {
		return 0o077 // without /proc no sandbox starts
	}
	return uint32(mask)
}
