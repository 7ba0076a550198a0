package main

import (
	"fmt"
	"os"
	"strconv"
	"syscall"
	"time"
)

// cost is what one command took: milliseconds, and megabytes of memory at its peak.
type cost struct{ time, memory float64 }

func (s *scene) cost(dir string, args ...string) (cost, error) {
	cmd := s.command(dir, args...)
	start := time.Now()
	if _, err := output(cmd); err != nil {
		return cost{}, err
	}
	usage, _ := cmd.ProcessState.SysUsage().(*syscall.Rusage)
	return cost{time.Since(start).Seconds() * 1000, float64(usage.Maxrss) / 1000}, nil
}

// medianCosts runs setUp and then each command, five times over in a new folder, and returns each command's medians.
func (s *scene) medianCosts(setUp string, commands ...[]string) ([]cost, error) {
	dir := s.home + "/changes"
	times, memories := make([][]float64, len(commands)), make([][]float64, len(commands))
	for range 5 {
		if err := s.shell(s.home, "mkdir changes; cd changes; "+setUp+"; sync -f ."); err != nil {
			return nil, err
		}
		for i, args := range commands {
			c, err := s.cost(dir, args...)
			if err != nil {
				return nil, err
			}
			times[i], memories[i] = append(times[i], c.time), append(memories[i], c.memory)
		}
		for _, path := range []string{dir, s.home + "/.local/state/cordon/changes"} {
			if err := os.RemoveAll(path); err != nil {
				return nil, err
			}
		}
	}
	costs := make([]cost, len(commands))
	for i := range costs {
		costs[i] = cost{median(times[i]), median(memories[i])}
	}
	return costs, nil
}

// changes compares each command on staged changes at its usual size and at ten times that.
func changes(s *scene) error {
	verbs := []string{"diff", "apply", "undo", "redo"}
	var many, large [2][]cost
	for i, scale := range []int{1, 10} {
		var names []string
		for n := range 1000 * scale {
			names = append(names, strconv.Itoa(n)+".txt")
		}
		commands := [][]string{
			append([]string{"cordon", "diff"}, names...), append([]string{"cordon", "apply"}, names...),
			append([]string{"cordon", "undo"}, names...),
			{"cordon", "redo"},
		}
		edit := fmt.Sprintf("for n in $(seq 0 %d); do echo $n >>$n.txt; done", len(names)-1)
		var err error
		if many[i], err = s.medianCosts(edit+"; cordon --stage -c '"+edit+"'", commands...); err != nil {
			return err
		}
		setUp := fmt.Sprintf("head -c %dMB /dev/urandom >f; cordon --stage -c 'echo x >>f'", 20*scale)
		if large[i], err = s.medianCosts(setUp, []string{"cordon", "diff", "--stat"}, []string{"cordon", "apply"}); err != nil {
			return err
		}
	}
	for i, verb := range verbs {
		row(verb+" of 10,000 named paths / of 1,000", many[1][i].time, many[0][i].time, "ms", "goal: at most 15")
		row("  its memory", many[1][i].memory, many[0][i].memory, "MB", "goal: at most 10")
	}
	for i, verb := range []string{"diff --stat", "apply"} {
		row(verb+" of a 200 MB file / of 20 MB", large[1][i].time, large[0][i].time, "ms", "goal: at most 15")
		row("  its memory", large[1][i].memory, large[0][i].memory, "MB", "goal: under 100 MB")
	}
	return nil
}
