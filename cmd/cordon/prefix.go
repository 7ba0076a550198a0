package main

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	urfave "github.com/urfave/cli/v2"
	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/claudecode"
	"github.com/cordon/cordon/internal/cli"
	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/procfs"
	"github.com/cordon/cordon/internal/tilde"
	"github.com/cordon/cordon/nsjail"
	"github.com/cordon/cordon/profiles"
)

// folderDescriptor is where a command says in which folder it ended. Scripts use the low numbers.
const folderDescriptor = 97

// prefixCommand is what the script of cordon agent setup claude runs.
func (inv *invocation) prefixCommand() *urfave.Command {
	return &urfave.Command{
		Name:        claudecode.PrefixCommand,
		Usage:       "as Claude Code's shell prefix, run what it asks for in a sandbox",
		Description: "cordon hook claude-prefix -p ci -- 'make test'  # cordon agent setup claude writes the script that does this",
		ArgsUsage:   "-- LINE\n-- --exec PROGRAM [ARG…]\n-- --hook EVENT",
		Flags:       slices.Concat(inv.sandbox.Flags(), inv.staging.Flags()),
		Action: cli.Args(1, cli.Many, func(args []string) error {
			if len(args) == 2 && args[0] == claudecode.HookWord {
				return inv.prefixHook(args[1])
			}
			if err := inv.runPrefixed(args); err != nil {
				// Not the status that blocks: from somebody's Stop hook, that would keep the model going for ever.
				cli.Report(err)
				if inv.exitCode == 0 {
					inv.exitCode = nsjail.ExitFailed
				}
			}
			return nil
		}),
	}
}

func (inv *invocation) runPrefixed(args []string) error {
	var line claudecode.Line
	var words, named []string
	switch {
	case len(args) == 1:
		line, words = claudecode.ParseLine(args[0]), claudecode.Words(args[0])
		args, named = shellCommand(line.Text), claudecode.Paths(line.Text)
	case args[0] == claudecode.ExecWord:
		args = args[1:]
		words, named = args, args
	default:
		return fault.New("the shell prefix takes the whole command as one word", "run cordon agent setup claude again")
	}
	// Only hooks and MCP servers get this variable.
	fromSettings := line.FolderFile == "" && os.Getenv("CLAUDE_PROJECT_DIR") != ""
	switch {
	case inAgentSandbox():
		return execute(args[0], args)
	case fromSettings && len(words) > 0 && claudecode.IsCordon(words[0]):
		// It names a sandbox of its own, which could not start inside this one. Its workspace is the current folder,
		// which a command may have chosen.
		if err := os.Chdir(os.Getenv("CLAUDE_PROJECT_DIR")); err != nil {
			return err
		}
		self, err := os.Executable()
		if err != nil {
			return err
		}
		return execute(self, words)
	}
	cmd, err := inv.command(args)
	if err != nil {
		return err
	}
	place, err := inv.enterProject(fromSettings)
	if err != nil {
		return err
	}
	cmd.Dir = place.start
	if fromSettings {
		return inv.runFromSettings(cmd, place, named)
	}
	return inv.runForModel(cmd, place, line)
}

// inAgentSandbox reports whether this is inside cordon agent, which carries the user's set-up in. All is confined there.
// A project's settings can set the variable, but not pid 1.
func inAgentSandbox() bool {
	if os.Getenv("CORDON_AGENT") == "" {
		return false
	}
	name, _ := os.ReadFile("/proc/1/cmdline") // then it is not cordon's
	return string(name) == "cordon-init\x00"
}

// execute returns only if it fails.
func execute(program string, args []string) error {
	path, err := exec.LookPath(program)
	if err == nil {
		err = unix.Exec(path, args, os.Environ())
	}
	return fmt.Errorf("cannot run %s: %w", args[0], err)
}

// claudePlace says where a line of Claude Code's runs.
type claudePlace struct {
	nsjail.Traits
	// root is the workspace, and start the current folder. Both are empty where the project is not known, or does not count.
	root, start string
}

// enterProject makes the project the current folder, and so the workspace. The folder that Claude Code gives a command
// must not be that: an earlier command chose it, and may have put a link there since.
func (inv *invocation) enterProject(fromSettings bool) (place claudePlace, err error) {
	start, err := unix.Getwd()
	if err != nil {
		return place, fmt.Errorf("cannot find the current folder: %w", err)
	}
	root := os.Getenv("CLAUDE_PROJECT_DIR")
	if !fromSettings {
		// Claude Code's own folder does not follow a cd.
		root, _ = os.Readlink("/proc/" + os.Getenv("CLAUDE_PID") + "/cwd")
	}
	if root != "" && inv.options.Workspace == "" {
		// A subagent may have a worktree there, which the project's sandbox cannot write.
		if rest, ok := strings.CutPrefix(start, root+worktreesFolder); ok {
			name, _, _ := strings.Cut(rest, "/")
			root += worktreesFolder + name
		}
		if err := os.Chdir(root); err != nil {
			return place, err
		}
		place.root, place.start = root, start
	} else if named, err := filepath.EvalSymlinks(inv.options.Workspace); err == nil && isWithin(start, named) {
		place.root, place.start = named, start
	}
	place.Traits, err = inv.options.Traits()
	if place.InHome {
		place.root, place.start = "", ""
	}
	return place, err
}

const worktreesFolder = "/.claude/worktrees/"

// runFromSettings runs a hook or an MCP server, in a sandbox that the model's commands cannot look into.
func (inv *invocation) runFromSettings(cmd *nsjail.Cmd, place claudePlace, named []string) error {
	// Nobody can be asked, and the user has written the line. A deny rule still holds.
	cmd.Approve = func(context.Context, nsjail.Question) nsjail.Answer { return nsjail.AnswerOnce }
	// The port is the session's.
	cmd.Flags = slices.DeleteFunc(slices.Clone(cmd.Flags), func(f profiles.Flag) bool { return f.Name == "publish" })
	if place.InHome {
		return inv.run(cmd)
	}
	config, err := claudecode.ConfigDir()
	if err != nil {
		return err
	}
	read := []string{config + "/hooks", config + "/skills", os.Getenv("CLAUDE_PLUGIN_ROOT")}
	if os.Getenv("CLAUDE_PID") != "" { // a hook, whose input names the transcript
		transcripts, _ := filepath.Glob(config + "/projects/*/" + os.Getenv("CLAUDE_CODE_SESSION_ID") + ".jsonl")
		read = append(read, transcripts...)
	}
	for _, path := range named {
		if info, err := os.Stat(path); err != nil || !info.Mode().IsRegular() || !place.isElsewhere(path) {
			continue
		}
		// A credential has no fix.
		if verdict, err := inv.options.CheckRead(path); err == nil && (verdict.Allowed || strings.HasPrefix(verdict.Fix, "--read ")) {
			read = append(read, path)
		}
	}
	cmd.Flags = append(inv.readGrants(place, read...), cmd.Flags...)
	// What a hook writes to CLAUDE_ENV_FILE becomes part of later commands' lines, and so runs in their sandbox.
	for _, dir := range []string{os.Getenv("CLAUDE_PLUGIN_DATA"), filepath.Dir(os.Getenv("CLAUDE_ENV_FILE"))} {
		if place.isElsewhere(dir) {
			cmd.Flags = append(cmd.Flags, nsjail.Write(dir))
		}
	}
	return inv.run(cmd)
}

// readGrants shows paths, but for those that the user has a rule to write or to hide, which a flag would undo.
// CheckRead cannot tell: it allows the mount point that an earlier grant has left in the private home.
func (inv *invocation) readGrants(place claudePlace, paths ...string) (flags []profiles.Flag) {
	profile, err := loadProfile(inv.options)
	if err != nil {
		return nil // the run says why
	}
	for _, path := range paths {
		isRuled := slices.ContainsFunc(profile.Paths, func(rule profiles.PathRule) bool {
			return (rule.Kind == profiles.Write || rule.Kind == profiles.Hide) &&
				isWithin(path, filepath.Clean(tilde.Expand(rule.Path, os.Getenv("HOME"))))
		})
		if place.isElsewhere(path) && !isRuled {
			flags = append(flags, nsjail.Read(path))
		}
	}
	return flags
}

// isElsewhere reports whether a path is absolute, exists, and is not the workspace's, where a command could make it a link.
func (p claudePlace) isElsewhere(path string) bool {
	_, err := os.Stat(path)
	return err == nil && filepath.IsAbs(path) && !isWithin(path, p.root)
}

func isWithin(path, dir string) bool { return dir != "" && strings.HasPrefix(path+"/", dir+"/") }

// runForModel runs the line of a shell tool or of a skill.
func (inv *invocation) runForModel(cmd *nsjail.Cmd, place claudePlace, line claudecode.Line) error {
	if config, err := claudecode.ConfigDir(); err == nil && !place.InHome {
		cmd.Flags = append(inv.readGrants(place, config+"/skills", config+"/plugins/cache"), cmd.Flags...)
	}
	if name := claudeSession(cmd, place); name != "" {
		cmd.Session = nsjail.NamedSession(name)
	}
	cmd.Approve = func(context.Context, nsjail.Question) nsjail.Answer {
		// Under untrusted, Claude Code's own words around the command would need approval too.
		verdict, err := inv.options.CheckRun(shellCommand(line.Command)...)
		if line.Command != "" && err == nil && (verdict.Allowed || strings.HasPrefix(line.Command, approvedMark)) {
			return nsjail.AnswerOnce
		}
		return nsjail.AnswerNo
	}
	if line.FolderFile == "" || place.root == "" || !place.TakesExtraFiles {
		return inv.runForAgent(cmd)
	}
	// The file is in the host's /tmp, which the command cannot write. Without it a cd would be lost, unknown to the model.
	var pipe [2]int
	if err := unix.Pipe2(pipe[:], unix.O_CLOEXEC|unix.O_NONBLOCK); err != nil {
		return err
	}
	cmd.Args = shellCommand(line.WritingFolderTo(">&" + strconv.Itoa(folderDescriptor)))
	cmd.ExtraFiles = append(make([]*os.File, folderDescriptor-3), os.NewFile(uintptr(pipe[1]), "pipe"))
	err := inv.runForAgent(cmd)
	written := make([]byte, unix.PathMax)
	if n, _ := unix.Read(pipe[0], written); n > 0 { // a command that fails writes nothing
		err = errors.Join(err, passFolderOn(strings.TrimSuffix(string(written[:n]), "\n"), line.FolderFile, place))
	}
	return err
}

// passFolderOn tells Claude Code where the next command starts, if that is in the workspace.
func passFolderOn(unsafeDir, file string, place claudePlace) error {
	dir, err := filepath.EvalSymlinks(unsafeDir)
	if err != nil || !isWithin(dir, place.root) || isWithin(dir, place.root+"/.claude") || strings.Contains(dir, "\n") {
		dir = place.root
		cli.Report(errors.New("the next command starts in " + dir + ", since a cd lasts only in the workspace"))
	}
	out, err := os.OpenFile(file, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = out.WriteString(dir + "\n")
	return errors.Join(err, out.Close())
}

// sessionsOfClaude is how the names of the calling Claude Code's sessions start. It is empty if that is not known.
func sessionsOfClaude() string {
	pid := os.Getenv("CLAUDE_PID")
	stat := procfs.ReadStat("/proc/" + pid)
	if !stat.Exists() {
		return ""
	}
	return fmt.Sprintf("claude-%s-%d-", pid, stat.Started)
}

// claudeSession names the session in which a command finds the servers and the /tmp of earlier ones.
// A session has one workspace and one policy.
func claudeSession(cmd *nsjail.Cmd, place claudePlace) string {
	prefix := sessionsOfClaude()
	if prefix == "" {
		return ""
	}
	return fmt.Sprintf("%s%.4x", prefix, sha256.Sum256(fmt.Append(nil, place.root, cmd.Options, cmd.Stage)))
}
