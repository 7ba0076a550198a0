package login

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/cordon/cordon/internal/tilde"
)

// Include can name the file that it is in. These bound how deep it leads, as in ssh, and how many files are read.
const maxDepth, maxFiles = 16, 1024

// carried are the keywords that decide a Login.
var carried = []string{
	"hostname", "port", "user", "hostkeyalias", "identityagent", "identitiesonly", "identityfile", "certificatefile",
	"userknownhostsfile", "globalknownhostsfile",
}

// notCarried are the keywords whose loss may keep a login from working, or change what it trusts.
var notCarried = []string{
	"ProxyJump", "ProxyCommand", "CanonicalizeHostname", "KnownHostsCommand", "RevokedHostKeys", "PKCS11Provider",
}

// config is what the ssh_config files say of one target.
type config struct {
	Account
	target Target
	// values has the arguments of each keyword, in lower case. The first line wins, but for the identities, which add up.
	values map[string][]string
	// unjudged are the criteria of Match lines that guard a setting, and that only ssh can evaluate.
	unjudged []string
	// wantsFinal says that a Match line asks for a second pass, and final that this is that pass.
	wantsFinal, final bool
	files             int
}

func readConfig(account Account, target Target) *config {
	c := &config{Account: account, target: target, values: map[string][]string{}}
	for {
		c.read(account.Home+"/.ssh/config", account.Home+"/.ssh", 0)
		c.read("/etc/ssh/ssh_config", "/etc/ssh", 0)
		if c.final || !c.wantsFinal {
			return c
		}
		c.values["hostname"], c.final = []string{c.hostName()}, true
	}
}

// read takes in one file. base is where its relative Includes start.
func (c *config) read(file, base string, depth int) {
	c.files++
	if depth > maxDepth || c.files > maxFiles {
		return
	}
	active, unjudged := true, ""
	for line := range strings.Lines(c.Read(file)) {
		switch keyword, args := splitLine(line); {
		case len(args) == 0:
		case keyword == "host" && c.final:
			active, unjudged = matchesList(args, c.hostName()), ""
		case keyword == "host":
			active, unjudged = matchesList(args, c.target.Name), ""
		case keyword == "match":
			active, unjudged = c.match(args)
		case !active:
		case unjudged != "":
			if matters(keyword) && !slices.Contains(c.unjudged, unjudged) {
				c.unjudged = append(c.unjudged, unjudged)
			}
		case keyword == "include":
			c.include(args, base, depth)
		case keyword == "identityfile" || keyword == "certificatefile":
			if !slices.Contains(c.values[keyword], args[0]) {
				c.values[keyword] = append(c.values[keyword], args[0])
			}
		case c.values[keyword] == nil:
			c.values[keyword] = args
		}
	}
}

func matters(keyword string) bool {
	return keyword == "include" || slices.Contains(carried, keyword) ||
		slices.ContainsFunc(notCarried, func(name string) bool { return strings.EqualFold(name, keyword) })
}

func (c *config) include(patterns []string, base string, depth int) {
	for _, pattern := range patterns {
		pattern = c.expand(pattern)
		if !path.IsAbs(pattern) {
			pattern = base + "/" + pattern
		}
		for _, file := range c.Glob(pattern) {
			c.read(file, base, depth+1)
		}
	}
}

// match reports whether the criteria that can be evaluated hold, and names one that cannot, such as exec.
func (c *config) match(args []string) (holds bool, unjudged string) {
	holds = true
	for len(args) > 0 {
		word, negated := strings.CutPrefix(args[0], "!")
		criterion, list, joined := strings.Cut(word, "=")
		criterion, args = strings.ToLower(criterion), args[1:]
		if !joined && len(args) > 0 && criterion != "all" && criterion != "canonical" && criterion != "final" {
			list, args = args[0], args[1:]
		}
		met, patterns := true, strings.Split(list, ",")
		switch criterion {
		case "all":
		case "canonical", "final":
			met, c.wantsFinal = c.final, c.wantsFinal || criterion == "final"
		case "host":
			met = matchesHost(list, c.hostName())
		case "originalhost":
			met = matchesHost(list, c.target.Name)
		case "user":
			met = matchesList(patterns, c.user())
		case "localuser":
			met = matchesList(patterns, c.User)
		default:
			unjudged = "Match " + criterion
			continue
		}
		holds = holds && met != negated
	}
	return holds, unjudged
}

// value returns a keyword's first argument, or "".
func (c *config) value(keyword string) string {
	if args := c.values[keyword]; len(args) > 0 {
		return args[0]
	}
	return ""
}

func (c *config) isOn(keyword string) bool {
	return !slices.Contains([]string{"", "no", "false", "none"}, strings.ToLower(c.value(keyword)))
}

func (c *config) hostName() string {
	name := cmp.Or(c.value("hostname"), "%h")
	return strings.ToLower(strings.NewReplacer("%%", "%", "%h", c.target.Name).Replace(name))
}

func (c *config) user() string { return cmp.Or(c.target.User, c.value("user"), c.User) }

// expand replaces ~, ${VARIABLE} and the tokens of a path. One that it does not know stays, so no such file is found.
func (c *config) expand(text string) string {
	if tilde.Starts(text) {
		text = "%d" + text[1:]
	}
	pairs := []string{
		"%%", "%", "%d", c.Home, "%h", c.hostName(), "%n", c.target.Name, "%p", c.port(), "%r", c.user(),
		"%u", c.User, "%i", c.UID, "%k", cmp.Or(c.value("hostkeyalias"), c.target.Name),
	}
	for _, rest := range strings.Split(text, "${")[1:] {
		if name, _, closed := strings.Cut(rest, "}"); closed && c.Getenv(name) != "" {
			pairs = append(pairs, "${"+name+"}", c.Getenv(name))
		}
	}
	return strings.NewReplacer(pairs...).Replace(text)
}

// splitLine returns a line's keyword, in lower case, and its arguments with their quotes removed.
func splitLine(line string) (keyword string, args []string) {
	line = strings.TrimSpace(line)
	end := strings.IndexAny(line, " \t=")
	if end < 0 || line[0] == '#' {
		return "", nil
	}
	rest := strings.TrimPrefix(strings.TrimLeft(line[end:], " \t"), "=")
	for rest = strings.TrimLeft(rest, " \t"); rest != "" && rest[0] != '#'; rest = strings.TrimLeft(rest, " \t") {
		var arg string
		arg, rest = cutArgument(rest)
		args = append(args, arg)
	}
	return strings.ToLower(line[:end]), args
}

func cutArgument(text string) (arg, rest string) {
	var word []byte
	var quote byte
	for i := 0; i < len(text); i++ {
		switch b := text[i]; {
		case b == '\\' && i+1 < len(text) && (strings.IndexByte(`'"\`, text[i+1]) >= 0 || quote == 0 && text[i+1] == ' '):
			i++
			word = append(word, text[i])
		case quote == 0 && (b == ' ' || b == '\t'):
			return string(word), text[i:]
		case quote == 0 && (b == '"' || b == '\''):
			quote = b
		case quote != 0 && b == quote:
			quote = 0
		default:
			word = append(word, b)
		}
	}
	return string(word), ""
}

// matchesHost takes patterns with commas between them, in any case.
func matchesHost(list, name string) bool {
	return matchesList(strings.Split(strings.ToLower(list), ","), strings.ToLower(name))
}

// matchesList reports whether a pattern matches, and none that starts with ! does. Only * and ? are special.
func matchesList(patterns []string, name string) (found bool) {
	for _, pattern := range patterns {
		pattern, negated := strings.CutPrefix(pattern, "!")
		pattern = strings.ReplaceAll(strings.ReplaceAll(pattern, `\`, `\\`), "[", `\[`)
		if matches, _ := path.Match(pattern, name); matches && negated {
			return false
		} else if matches {
			found = true
		}
	}
	return found
}
