package main

import (
	"encoding/json"
	"os"
	"strings"

	"github.com/cordon/cordon/internal/fault"
)

// report prints an error and its fix. Both may hold names that the command chose.
func report(err error) {
	if joined, ok := err.(interface{ Unwrap() []error }); ok {
		for _, one := range joined.Unwrap() {
			report(one)
		}
		return
	}
	text := "cordon: " + fault.Printable(err.Error()) + "\n"
	if fix := fault.Fix(err); fix != "" {
		text += "cordon: fix: " + fault.Printable(fix) + "\n"
	}
	_, _ = os.Stderr.WriteString(text) // there is nowhere else to say it
}

func printLines(lines ...string) error {
	var text strings.Builder
	for _, line := range lines {
		text.WriteString(fault.Printable(line) + "\n")
	}
	_, err := os.Stdout.WriteString(text.String())
	return err
}

func printJSON[T any](value T) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
