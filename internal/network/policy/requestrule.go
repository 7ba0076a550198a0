package policy

import (
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon/cordon/internal/fault"
)

// MaxRequestRules bounds the rules that a profile may write, and with that the cost of judging a request.
const MaxRequestRules = 1024

const (
	anyMethod = "*"
	// webSocket is no HTTP method. It stands for a GET that opens a WebSocket, which carries data both ways.
	webSocket = "WEBSOCKET"

	requestForm = "write METHOD[,METHOD] HOST[:PORT]/PATH, such as 'GET api.example.com/v1/*'"
)

// knownMethods are those that a rule may name, in the order in which it lists them. Any other is taken for a typing error.
var knownMethods = []string{
	"GET", "HEAD", "OPTIONS", "POST", "PUT", "PATCH", "DELETE", webSocket, "QUERY", "TRACE", "LIST", "PURGE",
	"PROPFIND", "PROPPATCH", "MKCOL", "COPY", "MOVE", "LOCK", "UNLOCK", "REPORT", "SEARCH",
}

// RequestRule allows some methods on some paths of a host. The zero RequestRule matches nothing.
type RequestRule struct {
	// Origin says where the rule was written. The caller sets it.
	Origin string

	methods []string
	host    Rule
	path    pathPattern
	// redirect marks a group's rule that only adds: it does not limit a host that is allowed otherwise.
	redirect bool
}

// ParseRequestRule reads METHOD[,METHOD…] HOST[:PORT]/PATH. An error carries the right spelling where there is one.
func ParseRequestRule(text string) (RequestRule, error) {
	rule, err := parseRequestRule(text)
	if err != nil {
		return RequestRule{}, fmt.Errorf("request rule %q: %w", quotable(text), err)
	}
	return rule, nil
}

// quotable leaves out what may be a password or a token: a URL's user and its query.
func quotable(text string) string {
	if before, _, found := strings.Cut(text, "?"); found {
		text = before + "?…"
	}
	_, place := cutMethods(text)
	if _, authority, _ := cutPlace(place); strings.LastIndexByte(authority, '@') > 0 {
		text = strings.Replace(text, authority, "…"+authority[strings.LastIndexByte(authority, '@'):], 1)
	}
	const most = 200
	if len(text) > most {
		return strings.ToValidUTF8(text[:most], "") + "…"
	}
	return text
}

// cutMethods splits a rule before its first word that is not made of methods. The last word never is.
func cutMethods(text string) (methods []string, place string) {
	isSeparator := func(r rune) bool { return r == ',' || r == '|' }
	place = strings.TrimSpace(text)
	for {
		end := strings.IndexFunc(place, unicode.IsSpace)
		if end < 0 || strings.ContainsAny(place[:end], "/.@") {
			return methods, place
		}
		methods = append(methods, strings.FieldsFunc(strings.ToUpper(strings.TrimSuffix(place[:end], ":")), isSeparator)...)
		place = strings.TrimSpace(place[end:])
	}
}

// cutPlace splits [SCHEME://]AUTHORITY[/PATH]. A query is part of the path.
func cutPlace(place string) (scheme, authority, path string) {
	if before, after, found := strings.Cut(place, "://"); found && !strings.ContainsAny(before, "/?") {
		scheme, place = strings.ToLower(before), after
	}
	if end := strings.IndexAny(place, "/?#"); end >= 0 {
		place, path = place[:end], place[end:]
	}
	return scheme, strings.TrimSpace(place), path
}

func checkScheme(scheme string) error {
	if scheme != "" && !slices.Contains([]string{"http", "https", "ws", "wss"}, scheme) {
		return fault.New("only HTTP has requests that cordon can read", "allow the whole port with --allow-host HOST:PORT")
	}
	return nil
}

func parseRequestRule(text string) (rule RequestRule, err error) {
	methods, place := cutMethods(text)
	scheme, authority, path := cutPlace(place)
	if err := checkScheme(scheme); err != nil {
		return rule, err
	}
	if len(methods) == 0 && path == "" && strings.HasPrefix(authority, "@") {
		return rule, fault.New("a group is no request rule", "--allow-host "+fault.ShellWord(authority))
	}
	if authority == "" || len(methods) == 0 && path == "" && !strings.Contains(authority, ".") {
		return rule, fault.New("it names no host", requestForm)
	}
	if rule.host, err = parseRequestHost(authority); err != nil {
		return rule, err
	}
	if rule.methods, err = parseMethods(methods); err != nil {
		return rule, err
	}
	var cause string
	if end := strings.IndexAny(path, "?#"); end >= 0 {
		cause, path = "a rule has no query or fragment, and allows any query", "/"+strings.TrimPrefix(path[:end], "/")
	}
	if path == "" {
		cause, path = "it has no path", "/*"
	}
	if len(methods) == 0 {
		cause, rule.methods = "it names no method", []string{"GET"}
	}
	if rule.path, err = parsePathPattern(path); err != nil {
		return rule, err
	}
	if cause != "" {
		return rule, fault.New(cause, "write "+fault.ShellWord(rule.String()))
	}
	if strings.HasPrefix(scheme, "ws") && slices.Equal(rule.methods, []string{"GET"}) {
		rule.methods = []string{webSocket}
	}
	return rule, nil
}

func parseRequestHost(authority string) (Rule, error) {
	switch {
	case strings.LastIndexByte(authority, '@') > 0:
		return Rule{}, fault.New("a rule has no user name", requestForm)
	case authority == "*":
		return Rule{}, fault.New("* alone is not a host", "name each host, or *.DOMAIN")
	case strings.ContainsFunc(authority, unicode.IsSpace):
		return Rule{}, fault.New("not a host name or an address", requestForm)
	}
	host, err := parseRule(strings.ToLower(authority))
	switch {
	case fault.Fix(err) == ruleForms:
		return Rule{}, fault.WithFix(err, requestForm)
	case err != nil:
		return Rule{}, err
	case host.prefix.Addr().IsLoopback():
		return Rule{}, fault.New("requests to a port of the host's loopback are not read", "allow them all with --host-port PORT")
	case host.group == registries || len(findGroup(host.group).Requests) > 0:
		return Rule{}, fault.New(host.group+" is more than a list of hosts", "name a host, or a group such as @npm")
	}
	return host, nil
}

func parseMethods(words []string) ([]string, error) {
	for i, word := range words {
		switch {
		case word == "WS" || word == "WSS":
			words[i] = webSocket
		case word == "ANY" || word == "ALL":
			words[i] = anyMethod
		case word == "CONNECT":
			return nil, fault.New("CONNECT opens a tunnel whose requests cannot be read", "allow the whole host with --allow-host")
		case word != anyMethod && !slices.Contains(knownMethods, word):
			fix := "write GET, POST, PUT, PATCH, DELETE, OPTIONS, WEBSOCKET or the like, or * for every method"
			if near := fault.Nearest(word, knownMethods); near != "" {
				fix = "write " + near + ", or * for every method"
			}
			return nil, fault.New(fmt.Sprintf("unknown method %.20q", word), fix)
		}
	}
	if slices.Contains(words, anyMethod) {
		return []string{anyMethod}, nil
	}
	return slices.DeleteFunc(slices.Clone(knownMethods), func(m string) bool { return !slices.Contains(words, m) }), nil
}

// String returns the rule's canonical spelling, which ParseRequestRule accepts.
func (r RequestRule) String() string {
	host := r.host.String()
	if r.host.bare() && r.host.prefix.Addr().Is6() {
		host = "[" + host + "]"
	}
	return strings.Join(r.methods, ",") + " " + host + r.path.String()
}

// Host returns the hosts and ports that the rule names.
func (r RequestRule) Host() Rule {
	r.host.Origin = r.Origin
	return r.host
}

func (r RequestRule) allowsMethod(method string) bool {
	return slices.ContainsFunc(r.methods, func(m string) bool {
		return m == anyMethod || m == method || m == "GET" && method == "HEAD"
	})
}
