package profiles

import (
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"unicode/utf8"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/sensitive"
	"github.com/cordon/cordon/internal/tilde"
)

const (
	savedFolder  = "allowed"
	savedVersion = 1
	// maxSaved bounds what every launch in the project must read and mount.
	maxSaved = 500
)

// savedFile is the stored form of one project's flags.
type savedFile struct {
	Version int `json:"version"`
	// Project is for a person who looks through the folder.
	Project string      `json:"project"`
	Flags   []savedFlag `json:"flags"`
}

type savedFlag struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func (r Request) savedPath() string {
	return filepath.Join(r.StateDir, savedFolder, fmt.Sprintf("%x.json", sha256.Sum256([]byte(r.projectFolder()))))
}

// Saved returns the flags that are saved for the request's project, oldest first.
func Saved(request Request) ([]Flag, error) {
	path := request.savedPath()
	if request.StateDir == "" || absent(path) {
		return nil, nil
	}
	var stored savedFile
	text, _, err := readText(path, false)
	if err == nil {
		err = json.Unmarshal(text, &stored)
	}
	if stored.Version > savedVersion {
		cause := fmt.Sprintf("%s has format version %d, and this cordon reads up to %d", path, stored.Version, savedVersion)
		return nil, fault.New(cause, "upgrade cordon")
	}
	if err == nil && stored.Version != savedVersion {
		err = errors.New("it has no format version")
	}
	var flags []Flag
	for _, f := range stored.Flags {
		flags = append(flags, Flag(f))
	}
	if err == nil {
		err = checkSavable(flags)
	}
	if err != nil {
		return nil, fault.New(fmt.Sprintf("cannot read what cordon allow saved in %s: %v", path, err),
			"cordon allow --clear, and allow them again")
	}
	return flags, nil
}

func checkSavable(flags []Flag) error {
	for _, f := range flags {
		switch {
		case !slices.Contains(SavableFlags, f.Name):
			return fault.New("--"+clip(f.Name)+" cannot be saved", "use one of --"+strings.Join(SavableFlags, ", --"))
		case f.Name == "seccomp" && namesFile(f.Value):
			return fault.New("a seccomp file cannot be saved", "name it in a profile")
		case f.Name == "secret" && !strings.Contains(f.Value, "@"):
			return fault.New("a secret with no host cannot be saved, as every command would get its value", "write --secret NAME@HOST")
		case !utf8.ValidString(f.Value):
			return fault.New("--"+f.Name+": the value is not UTF-8, so it cannot be saved", "give the flag to each run")
		}
	}
	_, err := flagLayer(flags)
	return err
}

// ToSave returns the request's flags as they would be saved: one value each, and every path absolute.
func ToSave(request Request) ([]Flag, error) {
	if err := checkSavable(request.Flags); err != nil {
		return nil, err
	}
	absolute := func(path string) string {
		path = tilde.Expand(path, request.Home)
		if filepath.IsAbs(path) {
			return filepath.Clean(path)
		}
		return filepath.Join(request.Workspace, path)
	}
	l, _ := flagLayer(request.Flags) // checkSavable has made it once
	var flags []Flag
	for _, s := range l.settings {
		flag := Flag{s.key.flag, s.flagValue()}
		switch {
		case s.key.section == "env":
			flag.Name = "env"
		case s.key.flag == "allow-request":
			flag.Value = canonicalRequest(s.text)
		case s.key.flag == "ssh":
			flag.Value = canonicalSSH(s.text)
		case s.key.shape == shapePublished:
			flag.Value = parsePublished(s.text).String()
		case s.key.shape == shapePorts:
			flag.Value = fmt.Sprint(port(s.text))
		case s.key.section == "filesystem" && s.key.get == nil && (flag != Flag{"device", "gpu"}):
			rule := s.pathRule()
			rule.Path = absolute(rule.Path)
			flag = rule.Flag()
		}
		flags = append(slices.DeleteFunc(flags, func(earlier Flag) bool { return earlier.subject() == flag.subject() }), flag)
	}
	return flags, checkSavable(flags) // the workspace's own path may not be UTF-8
}

// Save adds flags, as ToSave gives them, to those of the request's project. It returns the ones that are new.
// Each replaces any that it contradicts, as --write does a --read of the same path.
func Save(request Request, flags []Flag) (added []Flag, err error) {
	if err := errors.Join(checkSavable(flags), refuseSecrets(flags)); err != nil {
		return nil, err
	}
	err = request.updateSaved(func() ([]Flag, error) {
		saved, err := Saved(request)
		for _, flag := range flags {
			if !slices.Contains(saved, flag) {
				saved = slices.DeleteFunc(saved, func(old Flag) bool { return old.subject() == flag.subject() })
				saved, added = append(saved, flag), append(added, flag)
			}
		}
		return saved, err
	})
	return added, err
}

// refuseSecrets keeps a secret out of a file that is not encrypted. Its message repeats no value.
func refuseSecrets(flags []Flag) error {
	for _, flag := range flags {
		name, value, isSet := strings.Cut(flag.Value, "=")
		if flag.Name != "env" || !isSet {
			continue
		}
		why := sensitive.Reason(name, value)
		for _, variable := range os.Environ() {
			// A short value, such as "true", would be found in too much.
			other, secret, _ := strings.Cut(variable, "=")
			if why == "" && len(secret) >= 8 && strings.Contains(value, secret) && sensitive.Pair(other, secret) {
				why = "it holds the value of $" + other
			}
		}
		if why != "" {
			return fault.New("the value of "+clip(name)+" was not saved: "+why,
				fmt.Sprintf("export it, and run cordon allow --env %[1]s; or cordon secret set %[1]s", fault.ShellWord(clip(name))))
		}
	}
	return nil
}

// Forget takes flags, as ToSave gives them, out of those of the request's project, and returns them as they were saved.
// "--env NAME" takes out NAME=VALUE too. If one is not saved, it takes out none.
func Forget(request Request, flags []Flag) (removed []Flag, err error) {
	err = request.updateSaved(func() ([]Flag, error) {
		saved, err := Saved(request)
		if err != nil {
			return nil, err
		}
		for _, flag := range flags {
			i := slices.IndexFunc(saved, func(old Flag) bool { return old == flag || flag.Name == "env" && old.subject() == flag })
			if i < 0 {
				return nil, fault.New(Fix{flag}.String()+" is not saved for "+request.projectFolder(), "see cordon allow --list")
			}
			removed = append(removed, saved[i])
			saved = slices.Delete(saved, i, i+1)
		}
		return saved, nil
	})
	return removed, err
}

// ForgetAll takes out all that is saved for the request's project. It reads nothing, so damage cannot stop it.
func ForgetAll(request Request) error {
	return request.updateSaved(func() ([]Flag, error) { return nil, nil })
}

// updateSaved stores what next returns, which it calls with the folder locked.
func (r Request) updateSaved(next func() ([]Flag, error)) error {
	if r.StateDir == "" {
		return errors.New("there is no state folder")
	}
	path := r.savedPath()
	folder, err := lockFolder(filepath.Dir(path))
	if err != nil {
		return cannotSave(err)
	}
	defer func() { _ = folder.Close() }()
	flags, err := next()
	if err != nil {
		return err
	}
	stored := savedFile{Version: savedVersion, Project: r.projectFolder()}
	for _, f := range flags {
		stored.Flags = append(stored.Flags, savedFlag(f))
	}
	text, err := json.MarshalIndent(stored, "", "  ")
	switch {
	case err != nil:
	case len(flags) > maxSaved || len(text) >= maxFileBytes:
		return fault.New(fmt.Sprintf("a project can have %d saved flags, of 1 MiB in all", maxSaved),
			"see cordon allow --list, and take some out with --remove")
	case len(flags) == 0:
		err = os.RemoveAll(path)
	default:
		err = replaceFile(path, append(text, '\n'))
	}
	if err == nil {
		err = folder.Sync()
	}
	return cannotSave(err)
}

// lockFolder makes a folder if need be, and holds its lock until it is closed.
func lockFolder(path string) (*os.File, error) {
	if err := os.MkdirAll(path, 0o700); err != nil {
		return nil, err
	}
	folder, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	err = syscall.EINTR
	for errors.Is(err, syscall.EINTR) {
		err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX)
	}
	if err != nil {
		return nil, errors.Join(err, folder.Close())
	}
	return folder, nil
}

func cannotSave(err error) error {
	if err == nil {
		return nil
	}
	return fault.WithFix(fmt.Errorf("cannot change what is saved for the project: %w", err),
		"free some space, or set $XDG_STATE_HOME to a folder that you can write")
}
