package plan

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fsat"
)

// pointAtPrivateFolders returns the variables with each path that a private folder stands for changed to its own.
// So HOME moves, and whatever leads below it, as CARGO_HOME or an entry of PATH may. What the host shows stays.
func (p *planner) pointAtPrivateFolders(env []string) []string {
	if len(p.linked) == 0 {
		return env
	}
	env = slices.Clone(env)
	for i, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		if !strings.HasPrefix(value, "/") && !strings.Contains(value, ":/") {
			continue
		}
		entries := strings.Split(value, ":")
		for j, entry := range entries {
			entries[j] = p.privatePath(entry)
		}
		env[i] = name + "=" + strings.Join(entries, ":")
	}
	return env
}

// keepMiseSettings names the user's folder. mise also finds it above the project, and trusts it only as its own.
func (p *planner) keepMiseSettings() {
	const variable = "MISE_CONFIG_DIR"
	dir := p.Home + "/.config/mise"
	isMoved := getenv(p.inherited, variable) != "" || cmp.Or(getenv(p.inherited, "XDG_CONFIG_HOME"), p.Home+"/.config") != path.Dir(dir)
	if !isMoved && p.linked.holder(p.home) != nil && fsat.Within(p.project, p.home) && p.resolve(dir).file.IsDir() {
		p.Plan.Env = setenv(p.Plan.Env, variable, dir)
	}
}

// moveAccountsHome is for the programs that ask /etc/passwd for the home, as Java does.
func (p *planner) moveAccountsHome() {
	const passwd = "/etc/passwd"
	home, found := p.linked.inside(p.home), p.resolve(passwd)
	if home == p.home || strings.ContainsAny(home, ":\n") || !p.Reads.Brokered || !p.grantsInPlace(found, false) {
		return
	}
	data, _ := local.ReadSystemFile(passwd) // then no line is found
	lines := strings.Split(string(data), "\n")
	for i, line := range lines {
		fields := strings.Split(line, ":")
		if len(fields) == 7 && fields[2] == strconv.Itoa(p.UID) && p.resolve(fields[5]).path == p.home {
			fields[5] = home
			lines[i] = strings.Join(fields, ":")
			p.serveCopy(passwd, p.scratchCopy("passwd", strings.Join(lines, "\n")))
			return
		}
	}
}

// privatePath leaves alone any text that does not start with a folder's path: a variable need not hold one, and a look
// at a path can be slow.
func (p *planner) privatePath(text string) string {
	isCandidate := fsat.Within(text, p.Home) || p.linked.holder(text) != nil ||
		slices.ContainsFunc(xdgDefaults, func(xdg [2]string) bool { return text == getenv(p.Host.Env, xdg[0]) })
	if !isCandidate || !strings.HasPrefix(text, "/") || strings.ContainsAny(text, "\n") {
		return text
	}
	found := p.resolve(text)
	inside := p.linked.inside(found.path)
	if inside == found.path || found.broken || fsat.Within(found.path, p.StatePath) {
		return text
	}
	if strings.HasSuffix(text, "/") {
		inside += "/"
	}
	return inside
}
