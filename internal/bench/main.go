// Command bench measures cordon beside bubblewrap. scripts/bench builds it and
// runs it as root, in a network namespace of its own.
package main

import (
	"fmt"
	"os"
	"slices"
)

var parts = []struct {
	name string
	run  func(*scene) error
}{
	{"launch", launch},
	{"home", home},
	{"layers", layers},
	{"reads", reads},
	{"bwrap", bwrap},
	{"peers", peers},
	{"size", size},
	{"changes", changes},
	{"build", build},
	{"writes", writes},
	{"interrupts", interrupts},
	{"memory", memory},
	{"crowd", crowd},
	{"sessions", sessions},
	{"mcp", throughMCP},
	{"network", network},
	{"intercept", intercept},
	{"agent", agent},
	{"observe", observe},
	{"image", image},
	{"scrub", scrubbing},
}

func main() {
	var err error
	if len(os.Args) > 1 && clients[os.Args[1]] != nil {
		err = clients[os.Args[1]]()
	} else {
		err = measure(os.Args[1:])
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func measure(chosen []string) error {
	var names []string
	for _, part := range parts {
		names = append(names, part.name)
	}
	for _, name := range chosen {
		if !slices.Contains(names, name) {
			return fmt.Errorf("there is no part %q, only %v", name, names)
		}
	}
	s, err := newScene()
	if s != nil {
		defer s.remove()
	}
	if err != nil {
		return err
	}
	for _, part := range parts {
		if len(chosen) == 0 || slices.Contains(chosen, part.name) {
			if err := part.run(s); err != nil {
				return fmt.Errorf("%s: %w", part.name, err)
			}
		}
	}
	return nil
}

// row prints one comparison.
func row(what string, ours, theirs float64, unit, goal string) {
	fmt.Printf("%-68s %9.2f /%9.2f %-4s = %5.2f  %s\n", what, ours, theirs, unit, ours/theirs, goal)
}

// fact prints a figure that stands alone.
func fact(what, value, goal string) { fmt.Printf("%-68s %-33s  %s\n", what, value, goal) }
