package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/cordon/cordon/nsjail"
)

// sessions times commands that enter a session, and weighs idle ones.
func sessions(s *scene) (err error) {
	same, err := s.equivalent()
	if err != nil {
		return err
	}
	defer func() {
		err = errors.Join(err, s.shell(s.workspace, `cordon session stop $(cordon session list | cut -d' ' -f1)`))
	}()
	t, err := s.race(300, s.in(cordon, []string{"--session", "timed"}, nothing), s.in(same, nothing), s.in(s.bubblewrap(), nothing))
	if err != nil {
		return err
	}
	row("true in a session / bubblewrap with equivalent mounts", t[0], t[1], "ms", "goal: at most 0.6")
	row("true in a session / bubblewrap with only root, workspace and masks", t[0], t[2], "ms", "goal: at most 0.6")
	out, err := output(s.command(s.workspace, "bench", "api"))
	if err != nil {
		return err
	}
	api, err := strconv.ParseFloat(strings.TrimSpace(out), 64)
	if err != nil {
		return err
	}
	row("true through the Go API in a session / equivalent mounts", api, t[1], "ms", "goal: at most 0.25")
	row("true through the Go API in a session / only root, workspace, masks", api, t[2], "ms", "")

	for _, commands := range []int{1000, 9000} {
		if err := s.shell(s.workspace, fmt.Sprintf("for i in $(seq %d); do cordon run --session timed true; done", commands)); err != nil {
			return err
		}
		memory, files, _ := weigh(s.home)
		fact(fmt.Sprintf("that session after %d more commands: PSS, descriptors", commands), fmt.Sprintf("%.1f MB, %d", memory, files), "goal: flat")
	}
	const count = 200
	if err := s.shell(s.workspace, fmt.Sprintf("cordon session stop timed; for i in $(seq %d); do cordon run --session idle$i true; done", count)); err != nil {
		return err
	}
	memory, _, found := weigh(s.home)
	if found != count {
		return fmt.Errorf("found %d supervisors, not %d", found, count)
	}
	fact("each of 200 idle sessions, supervisor and init (PSS)", fmt.Sprintf("%.1f MB", memory/count), "goal: under 15")
	return nil
}

// weigh adds up the megabytes and the descriptors of a home's supervisors and their inits.
func weigh(home string) (memory float64, files, supervisors int) {
	isSupervisor := func(pid int) bool {
		args, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // a process that has ended is none
		env, _ := os.ReadFile(fmt.Sprintf("/proc/%d/environ", pid))
		return strings.HasPrefix(string(args), "cordon-session\x00") && strings.Contains(string(env), "HOME="+home+"\x00")
	}
	statuses, _ := filepath.Glob("/proc/[0-9]*/status") // the pattern is well formed
	for _, status := range statuses {
		if isSupervisor(field(status, "Pid:")) {
			supervisors++
		} else if !isSupervisor(field(status, "PPid:")) {
			continue
		}
		open, _ := os.ReadDir(filepath.Dir(status) + "/fd")
		memory, files = memory+float64(field(filepath.Dir(status)+"/smaps_rollup", "Pss:"))*1024/1e6, files+len(open)
	}
	return memory, files, supervisors
}

// throughAPI prints the median milliseconds of true in a session. It pauses as race does.
func throughAPI() error {
	session, err := nsjail.StartSession(nsjail.Options{}, nsjail.Direct)
	if err != nil {
		return err
	}
	var times []float64
	for range 330 {
		time.Sleep(10 * time.Millisecond)
		start := time.Now()
		if result, err := session.Command(context.Background(), "true").Run(); err != nil || result.ExitCode != 0 {
			return fmt.Errorf("true failed: %s", result.JSON())
		}
		times = append(times, time.Since(start).Seconds()*1000)
	}
	fmt.Println(median(times[30:]))
	return session.Stop()
}
