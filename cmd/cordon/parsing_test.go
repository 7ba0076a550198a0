package main

import (
	"os"
	"os/exec"
	"strings"
	"testing"

	urfave "github.com/urfave/cli/v2"
)

// parseCase is a command line, with | between its words, and what it gives.
type parseCase struct {
	line   string
	status int
	// want is part of stdout and stderr, with their lines trimmed and joined by spaces.
	want string
}

func (c parseCase) check(t *testing.T) {
	t.Helper()
	home := t.TempDir()
	cmd := exec.Command("cordon", strings.Split(c.line, "|")...)
	cmd.Dir, cmd.Env = home+"/ws", []string{"HOME=" + home, "PATH=" + os.Getenv("PATH")}
	if err := os.Mkdir(cmd.Dir, 0o755); err != nil {
		t.Fatal(err)
	}
	out, _ := cmd.CombinedOutput() // the status is checked below
	var lines []string
	for line := range strings.Lines(string(out)) {
		lines = append(lines, strings.TrimSpace(line))
	}
	got := strings.Join(lines, " ")
	if cmd.ProcessState.ExitCode() != c.status || !strings.Contains(got, c.want) {
		t.Errorf("cordon %s: want status %d and %q, got %v and %q", c.line, c.status, c.want, cmd.ProcessState, got)
	}
}

func TestParsing(t *testing.T) {
	const show, echo = "profile|show|", "printf|<%s>|"
	for _, c := range []parseCase{
		// A value is whole, whatever it holds.
		{show + "--write|a,b", 0, `"a,b"`},
		{show + "--write| a ", 0, `" a "`},
		{show + "--write=a=b, c", 0, `"a=b, c"`},
		{show + "-write|one-dash", 0, `"one-dash"`},
		{show + "--write|--", 0, `"--"`},
		{show + "--write|--help", 0, `"--help"`},
		{show + "--env|A= 1,2 ", 0, `"A": " 1,2 "`},

		// Repeated flags keep their order, under any of their names.
		{show + "--write|c|--add-dir|b|--write|a", 0, `"c", "b", "a"`},
		{show + "--env|A=1|--env|A=2", 0, `"A": "2"`},
		{show + "--git|write|--git|read-only", 0, `"git": "read-only"`},
		{show + "-p|none|--sandbox|neither|--profile|last", 125, `"last"`},
		{show + "--profile|none|-p|last", 125, `"last"`},
		{show + "--yolo|--dangerously-bypass-approvals-and-sandbox", 0, `"engine": "host"`},
		{show + "--yolo|--yolo=false|-p|read-only", 0, `"git": "read-only"`},

		// The command's words are its own.
		{"--yolo|" + echo + "--help|-h|--|-p||a,b| c ", 0, "<--help><-h><--><-p><><a,b>< c >"},
		{"run|--yolo|--|" + echo + "--|--json", 0, "<--><--json>"},
		{"run|--yolo|" + echo + "--generate-bash-completion", 0, "<--generate-bash-completion>"},
		{"run|--yolo|help", 127, "help"},
		{"run|--yolo|--|--version", 127, "--version"},
		{"--yolo|--|doctor", 127, "doctor"},
		{"--yolo|-c|echo ' a,b ' $0", 0, "a,b  /bin/sh"},
		{"--yolo|-c|true|extra", 125, "-c takes the whole command"},
		{"check|run|ls|--yolo|--help", 0, "allowed: run ls --yolo --help"},
		{"check|run|--|ls|-l", 0, "allowed: run ls -l"},
		{"check|read|--help", 0, "/ws/--help"},

		// An empty value is an error.
		{"--profile=|true", 125, "--profile is empty"},
		{"-w||true", 125, "--workspace is empty"},
		{"--report||true", 125, "--report is empty"},
		{"--home||true", 125, "--home: the name is empty"},
		{"--add-dir||true", 125, "--write: the path is empty"},
		{"diff|--workspace=", 125, "--workspace is empty"},
		{"quarantine|restore|x|--to|", 125, "--to is empty"},
		{"secret|remove|KEY|-w|", 125, "it is empty"},
		{show, 125, "--profile is empty"},

		// A mistake has a fix.
		{"--wirte|.|true", 125, "unknown flag --wirte cordon: fix: did you mean --write? Put -- before the command"},
		{"--add-dri=.|true", 125, "did you mean --add-dir?"},
		{"-v", 125, "unknown flag -v"},
		{"--version|now", 125, "unknown flag --version"},
		{"--qqqqqqqq", 125, "fix: see cordon run --help"},
		{"---write", 125, "bad flag syntax: ---write cordon: fix: see cordon run --help"},
		{"--fd|3,4|true", 125, "one descriptor's number"},
		{"--stage=perhaps|true", 125, `invalid boolean value "perhaps"`},
		{"--json|--wirte", 125, `"exitCode":`},
		{"run|-p", 125, "flag needs an argument: -p cordon: fix: see cordon run --help"},
		{"apply|a|--turn", 125, "flag needs an argument: --turn"},
		{"diff|a|--stta", 125, "did you mean --stat?"},
		{"job|wait|--|id|--json", 125, "wrong number of arguments cordon: fix: usage: cordon job wait [flags] ID"},
		{"check|read", 125, "TARGET; or cordon check [flags] request"},
		{"profile", 125, "no subcommand given cordon: fix: see cordon profile --help"},
		{"profile|h", 125, `cordon profile has no subcommand "h"`},
		{"profile|--json|list", 125, "unknown flag --json cordon: fix: see cordon profile --help"},
		{"help|nothing", 125, `unknown subcommand "nothing"`},
		{"session|allow|s|--hide|x", 125, "a session cannot be given --hide cordon: fix: use one of --allow-host"},
		{"session|allow|s|--write", 125, "flag needs an argument: --write"},
		{"session|allow|s", 125, "wrong number of arguments"},
		{"hook", 2, "no subcommand given"},
		{"hook|--json", 2, "unknown flag --json"},
		{"hook|claude-code|--wirte|.", 2, "did you mean --write?"},
		{"hook|claude-code|extra", 2, "wrong number of arguments"},

		// Help.
		{"-h", 0, "usage: cordon [flags] -- COMMAND"},
		{"-help", 0, "usage: cordon [flags] -- COMMAND"},
		{"help", 0, "usage: cordon [flags] -- COMMAND"},
		{"--stage|--help|--wirte|x", 0, "usage: cordon run [flags]"},
		{"help|profile|show", 0, "usage: cordon profile show [flags] [NAME|FILE]"},
		{"profile|help|show", 0, "usage: cordon profile show [flags] [NAME|FILE]"},
		{"profile|--|show|-h", 0, "usage: cordon profile show [flags] [NAME|FILE]"},
		{"diff|a|--help", 0, "usage: cordon diff [flags] [PATH…]"},
		{"hook|claude-code|--help", 0, "usage: cordon hook claude-code [flags]"},
		{"-version", 0, "cordon "},
	} {
		c.check(t)
	}
}

func TestFlagsFollowArguments(t *testing.T) {
	for _, c := range []parseCase{
		{"profile|show|--write|b|read-only|--write|a, c|--git|read-only", 0, `"b", "a, c"`},
		{"profile|show|read-only|--write", 125, "flag needs an argument: --write"},
		{"profile|show|--|read-only|--write|a", 125, "wrong number of arguments"},
		{"check|write|file", 0, "allowed: write"},
		{"check|write|file|-p|read-only", 1, "denied: write"},
		{"check|write|-p|-p|read-only", 1, "/ws/-p"},
		{"check|run|ls|-p|absent", 0, "allowed: run ls -p absent"},
		{"session|allow|--write|.|s|a.test|--read=.", 125, "no such session"},
		{"session|stop|s|--help", 0, "usage: cordon session stop NAME…"},
		{"home|remove|a|--json", 125, "unknown flag --json"},
		{"secret|set|KEY|--home|", 125, "it is empty"},
		{"secret|set|KEY|--exat", 125, "did you mean --exact?"},
		{"secret|set|KEY|-fake-value", 125, "cordon: unknown flag, which is not shown"},
		{"secret|set|KEY|-----BEGIN fake", 125, "cordon: unknown flag, which is not shown"},
		{"help|run|--yolo|false", 0, "usage: cordon run [flags]"},
	} {
		c.check(t)
	}
}

func TestHelpHasExamplesFirstAndFlagsInGroups(t *testing.T) {
	var inv invocation
	var walk func(path string, c *urfave.Command)
	walk = func(path string, c *urfave.Command) {
		if !c.SkipFlagParsing {
			parseCase{path + "--help", 0, c.Name + ": " + c.Usage + "  examples: "}.check(t)
		}
		for _, sub := range c.Subcommands {
			walk(path+sub.Name+"|", sub)
		}
	}
	walk("", inv.program(nil).Root)
	for _, want := range []string{
		" network: --allow-host HOST[:PORT]  ", " --write PATH, --add-dir  ",
		" --profile NAME, -p, --sandbox  ",
	} {
		parseCase{"run|--help", 0, want}.check(t)
	}
}

func TestCompletion(t *testing.T) {
	for line, want := range map[string]string{
		"":                      "words run\t",
		"secret|rem":            "words remove\tforget a secret",
		"--vers":                "words --version\t",
		"--add":                 "words --add-dir\t",
		"--git|":                "words read-only commit write",
		"--net=op":              "words --net=open",
		"--read|":               "files",
		"--read=a":              "files",
		"--unknown=a":           "files",
		"diff|a|--sta":          "words --stat\t",
		"diff|--|--sta":         "files",
		"--write|secret|":       "command 1",
		"--yolo|--|false|--sta": "command 2",
		"nothing|":              "files",
	} {
		parseCase{"__complete|" + line, 0, want}.check(t)
	}
}
