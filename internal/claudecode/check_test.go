package claudecode

import (
	"errors"
	"slices"
	"strings"
	"testing"
)

func hooksOf(matcher, hooks string) string {
	return `{"hooks": {"PreToolUse": [{"matcher": "` + matcher + `", "hooks": [` + hooks + `]}]}}`
}

func shellHook(line string) string { return `{"type": "command", "command": "` + line + `"}` }

func execHook(program, args string) string {
	return `{"type": "command", "command": "` + program + `", "args": [` + args + `]}`
}

func TestCheck(t *testing.T) {
	const (
		user, project, local = "config/settings.json", "app/.claude/settings.json", "app/.claude/settings.local.json"
		managed, dropIn      = "etc/managed-settings.json", "etc/managed-settings.d/a.json"
		script, variable     = "config/hooks/cordon", "variable"
		// installed stands for what a set-up writes.
		installed = "installed"
	)
	prefix := func(value string) string { return `{"env": {"` + PrefixVariable + `": "` + value + `"}}` }
	rewriter := func(flags string) string {
		return hooksOf("Bash|Monitor", shellHook("DIR/bin/cordon hook claude-code "+flags))
	}
	type files map[string]string
	for _, c := range []struct {
		files files
		// want is the first finding's status, and a part of its detail or its fix.
		want string
	}{
		{files{}, ""},
		{files{variable: "/bin/true", project: hooksOf("", execHook("lint", ""))}, ""},
		{files{user: installed}, "ok confines"},
		{files{user: installed, variable: "/bin/true"}, "ok confines"},
		{files{managed: installed, project: prefix("")}, "ok etc/managed-settings.json"},
		{files{user: installed, project: prefix("")}, "failed remove " + PrefixVariable + " from DIR/" + project},
		{files{user: installed, local: prefix("/bin/true")}, "failed " + local + " replaces"},
		{files{user: installed, dropIn: prefix("")}, "failed " + dropIn + " replaces"},
		{files{variable: "DIR/bin/cordon --shell", user: prefix("")}, "failed " + user + " replaces"},
		{files{user: hooksOf("Bash", execHook("DIR/"+script, `"--hook", "PreToolUse"`))}, "failed but not its shell prefix"},
		{files{user: prefix("DIR/" + script)}, "failed not a program"},
		{files{user: installed, script: "exec /gone/cordon hook claude-prefix -- \"$@\""}, "failed /gone/cordon, which is missing"},
		{files{user: installed, script: "exec DIR/bin/cordon hook claude-prefix --yolo -- \"$@\""}, "failed no sandbox"},
		{files{user: installed, local: `{"sandbox": {"enabled": true}}`}, "failed own sandbox"},
		{files{user: installed, project: `{"sandbox": {"enabled": true}}`, local: `{"sandbox": {"enabled": false}}`}, "ok confines"},
		{files{user: installed, project: `{"disableAllHooks": true}`}, "limited hook does not run"},
		{files{user: installed, managed: `{"allowManagedHooksOnly": true}`}, "limited hook does not run"},
		{files{user: installed, project: hooksOf("", execHook("./lint", ""))}, "limited ./lint in DIR/" + project + " is in exec form"},
		{files{user: installed, "config/plugins/cache/m/p/1/hooks/hooks.json": hooksOf("", execHook("x", ""))}, "limited the plugin"},
		{files{user: installed, project: rewriter("")}, "failed together with the shell prefix"},
		{files{user: "// mine\n" + prefix("cordon --shell")}, "failed ignores the whole file"},
		{files{variable: "cordon --shell"}, "limited by PATH"},
		{files{variable: "DIR/bin/cordon --shell"}, "limited no stdio MCP server"},
		{files{variable: "bin/cordon --shell"}, "failed relative path"},
		{files{variable: "./mine", "mine": `exec DIR/bin/cordon --shell "$1"`}, "failed relative path ./mine"},
		{files{variable: "DIR/mine", "mine": `exec DIR/bin/cordon run -p ci --shell "$1"`}, "limited cd does not carry over"},
		{files{user: rewriter("|| exit 2")}, "limited inline shell"},
		{files{project: rewriter("--yolo")}, "failed --settings DIR/" + project},
		{files{user: rewriter(""), local: `{"disableAllHooks": true}`}, "failed turns off"},
		{files{user: rewriter(""), project: hooksOf("*", shellHook("shorten"))}, "failed another PreToolUse hook"},
		{files{user: rewriter(""), project: hooksOf("Edit", shellHook("lint"))}, "limited inline shell"},
		{files{user: hooksOf("Edit", shellHook("cordon hook claude-code"))}, "failed matches Bash"},
		{files{user: hooksOf("Bash", shellHook("/gone/cordon hook claude-code"))}, "failed missing"},
	} {
		dir := t.TempDir()
		t.Chdir(dir)
		t.Setenv("PATH", dir+"/bin")
		t.Setenv(PrefixVariable, strings.ReplaceAll(c.files[variable], "DIR", dir))
		put(t, "bin/cordon", "#!/bin/sh\n")
		for name, text := range c.files {
			if text == installed {
				edit(t, dir+"/"+name, func(s *Setup) ([]Change, error) { return s.Install(dir+"/bin/cordon", nil) })
			}
		}
		for name, text := range c.files {
			if text != installed {
				put(t, name, strings.ReplaceAll(text, "DIR", dir))
			}
		}
		findings := check(dir+"/config", dir+"/app", dir+"/etc", func(flags []string) error {
			if slices.Contains(flags, "--yolo") {
				return errors.New("no sandbox")
			}
			return nil
		})
		status, part, _ := strings.Cut(strings.ReplaceAll(c.want, "DIR", dir), " ")
		if len(findings) > 1 && findings[0].Status == "ok" {
			findings = findings[1:]
		}
		if len(findings) == 0 && c.want == "" {
			continue
		}
		if len(findings) == 0 || findings[0].Status != status || !strings.Contains(findings[0].Detail+findings[0].Fix, part) ||
			(findings[0].Fix == "") != (status == "ok") {
			t.Errorf("%v gives %+v, not %s", c.files, findings, c.want)
		}
	}
}
