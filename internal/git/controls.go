package git

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

const (
	// maxIncludes bounds the config files that one repository can make a launch read.
	maxIncludes = 256
	// huskyHooks are the hooks that husky makes a stub for.
	huskyHooks = `pre-commit pre-merge-commit prepare-commit-msg commit-msg post-commit applypatch-msg pre-applypatch
		post-applypatch pre-rebase post-rewrite post-checkout post-merge pre-push pre-auto-gc`
	// interpreters run the file that is their first argument.
	interpreters = "sh bash dash zsh python python3 node perl ruby"
)

// User is the account whose git runs on the host.
type User struct {
	Home, ConfigHome string
	Getenv           func(name string) string
}

// ConfigFiles returns the files that apply to all of the user's repositories.
func (u User) ConfigFiles() []string {
	return append(u.namedConfigFiles(), "/etc/gitconfig", u.Home+"/.gitconfig", u.ConfigHome+"/git/config")
}

func (u User) namedConfigFiles() (files []string) {
	for _, variable := range []string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"} {
		if file := u.Getenv(variable); filepath.IsAbs(file) {
			files = append(files, file)
		}
	}
	return files
}

// environmentConfig returns the settings in GIT_CONFIG_KEY_n and GIT_CONFIG_VALUE_n, without their subsections.
func (u User) environmentConfig() (settings []setting) {
	count, _ := strconv.Atoi(u.Getenv("GIT_CONFIG_COUNT"))
	for i := range count {
		name := strings.Split(strings.ToLower(u.Getenv("GIT_CONFIG_KEY_"+strconv.Itoa(i))), ".")
		if len(name) < 2 {
			break // git gives up too
		}
		value := u.Getenv("GIT_CONFIG_VALUE_" + strconv.Itoa(i))
		settings = append(settings, setting{section: name[0], key: name[len(name)-1], value: value})
	}
	return settings
}

// Future returns the repository that "git init" would make in worktree.
func Future(worktree string) *Repo {
	dir := filepath.Join(worktree, ".git")
	return &Repo{Worktree: worktree, Dir: dir, Common: dir, future: true}
}

// Controls returns the paths, existing or not, that decide what git runs in
// this repository and may lie outside its .git. Every value of a setting
// counts, not only the last, since an include may be conditional.
func (r *Repo) Controls(u User) []string {
	paths := slices.Concat(r.named, u.namedConfigFiles(), []string{r.Common + "/hooks"})
	var included []string
	var visit func(settings []setting, dir string)
	visit = func(settings []setting, dir string) {
		for _, s := range settings {
			switch {
			case s.value == "":
			case s.section == "core" && s.key == "hookspath":
				for _, hooks := range u.expand(s.value, r.Worktree) {
					paths = append(append(paths, hooks), huskyScripts(hooks)...)
				}
			case s.section == "core" && s.key == "fsmonitor", s.section == "hook" && s.key == "command":
				for _, program := range programs(s.value) {
					paths = append(paths, u.expand(program, r.Worktree)...)
				}
			case (s.section == "include" || s.section == "includeif") && s.key == "path":
				for _, file := range u.expand(s.value, dir) {
					// A cycle of includes ends here.
					if !slices.Contains(included, file) && len(included) < maxIncludes {
						included = append(included, file)
						visit(readConfig(fsat.Host, file), parentOf(file))
					}
				}
			}
		}
	}
	visit(r.config, r.Common)
	visit(u.environmentConfig(), "/")
	for _, file := range append(u.ConfigFiles(), r.Dir+"/config.worktree") {
		visit(readConfig(fsat.Host, file), parentOf(file))
	}
	paths = append(paths, included...)
	if r.future {
		// Disarm sees to what is in a new .git.
		return slices.DeleteFunc(paths, func(path string) bool { return fsat.Within(filepath.Clean(path), r.Dir) })
	}
	return paths
}

// parentOf does not clean the path, as ".." after a link does not lead back.
func parentOf(file string) string { return file[:strings.LastIndexByte(file, '/')] }

// huskyScripts returns what the stubs in a hooks folder named "_" run: the
// scripts of the same names beside it. Unless that folder is husky's own, it holds other things too.
func huskyScripts(hooks string) (scripts []string) {
	if filepath.Base(hooks) != "_" {
		return nil
	}
	parent := parentOf(strings.TrimRight(hooks, "/"))
	if filepath.Base(parent) == ".husky" {
		return []string{parent}
	}
	for name := range strings.FieldsSeq(huskyHooks) {
		scripts = append(scripts, parent+"/"+name)
	}
	return scripts
}

// programs returns the files that a shell command runs, as far as its first two words tell.
func programs(command string) (files []string) {
	first, rest := cutWord(command)
	if strings.Contains(first, "/") {
		files = append(files, first)
	}
	if script, _ := cutWord(rest); oneOf(interpreters, filepath.Base(first)) && script != "" && script[0] != '-' {
		files = append(files, script)
	}
	return files
}

// cutWord splits off a shell command's first word, and removes its quotes.
func cutWord(command string) (word, rest string) {
	command = strings.TrimLeft(command, " \t\n")
	var out []byte
	var quote byte
	for i := 0; i < len(command); i++ {
		switch c := command[i]; {
		case quote == 0 && strings.IndexByte(" \t\n;&|<>", c) >= 0:
			return string(out), command[i:]
		case quote == 0 && (c == '"' || c == '\''):
			quote = c
		case c == quote:
			quote = 0
		case c == '\\' && quote == 0 && i+1 < len(command):
			i++
			out = append(out, command[i])
		default:
			out = append(out, c)
		}
	}
	return string(out), ""
}

// expand returns the absolute paths that git may take a setting's value for. A relative one starts at base.
func (u User) expand(value, base string) (paths []string) {
	if rest, optional := strings.CutPrefix(value, ":(optional)"); optional {
		// Older versions of git take the prefix for part of the name.
		paths, value = append(paths, relativeTo(base, value)), rest
	}
	first, rest, _ := strings.Cut(value, "/")
	switch {
	case value == "":
		return paths
	case first == "~":
		value = u.Home + "/" + rest
	case first == "%(prefix)":
		value = relativeTo(u.gitPrefix(), rest)
	case strings.HasPrefix(first, "~"):
		value = u.homeOf(first[1:]) + "/" + rest
	}
	return append(paths, relativeTo(base, value))
}

// gitPrefix returns the folder in which the user's git is installed.
func (u User) gitPrefix() string {
	for _, dir := range filepath.SplitList(u.Getenv("PATH")) {
		if program, err := filepath.EvalSymlinks(dir + "/git"); err == nil && filepath.IsAbs(program) {
			return filepath.Dir(filepath.Dir(program))
		}
	}
	return "/usr"
}

// homeOf returns an account's home. One that /etc/passwd lacks is taken for the user's own, kept in a directory service.
func (u User) homeOf(account string) string {
	passwd, _ := os.ReadFile("/etc/passwd")
	for line := range strings.Lines(string(passwd)) {
		if fields := strings.Split(line, ":"); len(fields) == 7 && fields[0] == account {
			return fields[5]
		}
	}
	return u.Home
}
