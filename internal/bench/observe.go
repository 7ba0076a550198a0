package main

// observe times a build from nothing with its calls watched, and without.
func observe(s *scene) error {
	remove, err := s.goProgram()
	if err != nil {
		return err
	}
	defer remove()
	report := []string{"--report", "/dev/null"}
	t, err := s.race(7, s.in(cordon, compile), s.in(cordon, report, compile), s.in(cordon, []string{"--explain"}, compile))
	if err != nil {
		return err
	}
	row("go build -a: with --report / without", t[1], t[0], "ms", "goal: at most 1.10")
	row("go build -a: with --explain / without", t[2], t[0], "ms", "goal: at most 1.10")
	if t, err = s.race(200, s.in(cordon, report, nothing), s.in(cordon, nothing)); err == nil {
		row("true: with --report / without", t[0], t[1], "ms", "")
	}
	return err
}
