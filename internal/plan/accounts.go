package plan

import (
	"iter"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/profiles"
)

// account is a line of /etc/passwd.
type account struct{ name, home string }

// accounts yields those of /etc/passwd, by uid. os/user cannot list them,
// and would link the C library.
func accounts() iter.Seq2[int, account] {
	passwd, _ := local.ReadSystemFile("/etc/passwd") // accounts that are kept elsewhere have only $HOME
	return func(yield func(int, account) bool) {
		for line := range strings.Lines(string(passwd)) {
			if fields := strings.Split(line, ":"); len(fields) == 7 && path.IsAbs(fields[5]) {
				if uid, err := strconv.Atoi(fields[2]); err == nil && !yield(uid, account{fields[0], fields[5]}) {
					return
				}
			}
		}
	}
}

// accountOf returns the zero account for a uid that /etc/passwd lacks.
func accountOf(uid int) account {
	for id, a := range accounts() {
		if id == uid {
			return a
		}
	}
	return account{}
}

// AccountHome returns the home of a uid, or "".
func AccountHome(uid int) string { return accountOf(uid).home }

// homes returns the homes whose credentials must be hidden one by one: $HOME,
// the account's own, and for root each that a grant reaches into. It hides the
// other users' homes from root.
func (p *planner) homes() []string {
	homes := []string{p.Home}
	var others []string
	for uid, a := range accounts() {
		if uid != p.UID {
			if uid >= 1000 {
				others = append(others, a.home)
			}
		} else if found := p.resolve(a.home); found.file.IsDir() && found.path != p.home {
			homes = append(homes, a.home)
		}
	}
	if p.UID != 0 {
		return homes
	}
	p.showEmpty("other users' homes", "/home")
	entries, _ := local.ListPath(p.resolve("/home").path, maxRebuilt)
	for _, e := range entries {
		others = append(others, "/home/"+e.Name)
	}
	for _, spelled := range others {
		home := p.resolve(spelled)
		if !home.file.IsDir() || home.file.UID == 0 || home.path == p.home || slices.Contains(homes, home.path) {
			continue
		}
		if v, _ := p.tree.at(home.path); v.by == p.tree.base {
			p.showEmpty("another user's home", home.path)
		}
		if slices.ContainsFunc(p.profile.Paths, func(r profiles.PathRule) bool {
			granted := p.resolve(p.absolute(r.Path)).path
			return fsat.Within(granted, home.path) || fsat.Within(home.path, granted)
		}) {
			homes = append(homes, home.path)
		}
	}
	return homes
}
