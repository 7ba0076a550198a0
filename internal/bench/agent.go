package main

import "fmt"

// agent measures what cordon agent adds to an agent's start. The agent is true, under Claude Code's profile,
// with a key, 50 skills of 4 files, and a settings file that has changed since the last run and lists 200 projects.
func agent(s *scene) error {
	const prepare = `mkdir -p .claude/skills .local/bin; ln -s /usr/bin/true .local/bin/claude
		echo 'Be brief.' >.claude/CLAUDE.md; echo '{"model": "any"}' >.claude/settings.json
		for skill in $(seq 50); do mkdir .claude/skills/$skill; for file in 1 2 3 4; do seq 500 >.claude/skills/$skill/$file.md; done; done
		for project in $(seq 200); do printf '"/src/%s": {"note": "%01000d"},' $project 0; done | sed 's/.*/{"projects": {&"last": {}}}/' >.claude.json`
	if err := s.shell(s.home, prepare); err != nil {
		return err
	}
	defer func() { _ = s.shell(s.home, "rm -r .claude .local/bin; echo >.claude.json") }()
	inside := s.in([]string{"cordon", "agent", "claude"})
	inside.env = []string{"PATH=" + s.home + "/.local/bin:/usr/bin:/bin", "ANTHROPIC_API_KEY=sk-ant-api03-0123456789abcdefghijklmnopqrstuv"}
	inside.before = "touch ~/.claude.json"
	first := inside
	first.before = "cordon agent forget claude"
	t, err := s.race(100, inside, s.in([]string{s.home + "/.local/bin/claude"}))
	if err != nil {
		return err
	}
	fact("cordon agent adds to an agent's start and end", fmt.Sprintf("%.1f ms", t[0]-t[1]), "goal: at most 50")
	cold, err := s.race(20, first)
	if err == nil {
		fact("    in a project's first run, which copies the settings", fmt.Sprintf("%.1f ms", cold[0]-t[1]), "")
	}
	return err
}
