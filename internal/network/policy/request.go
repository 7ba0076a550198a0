package policy

import (
	"slices"
	"strings"
)

// Request is an HTTP request as the client sent it.
type Request struct {
	Method string
	// Target is the path and the query, byte for byte as they will be sent on.
	Target string
	// Header may spell its names in any case.
	Header map[string][]string
	// HasBody is also set for a body of unknown length.
	HasBody bool
}

// IsEcho reports whether a method asks the server to echo the request, with any key that is in it.
func IsEcho(method string) bool {
	return strings.EqualFold(method, "TRACE") || strings.EqualFold(method, "TRACK")
}

// Frameworks and gateways let these replace the method, the path or the host. See fieldName for the spelling.
var (
	methodHeaders    = []string{"xhttpmethodoverride", "xhttpmethod", "xmethodoverride", "xforwardedmethod", "xoriginalmethod"}
	methodParameters = []string{"_method", ".method", "_httpmethod", "$httpmethod", "httpmethod", "x-http-method-override"}
	pathHeaders      = []string{
		"xoriginalurl", "xoriginaluri", "xrewriteurl", "xoverrideurl", "xforwardeduri", "xforwardedurl", "xforwardedpath",
		"xforwardedprefix", "xenvoyoriginalpath", "xreplacedpath", "xhttpdestinationurl",
	}
	hostHeaders = []string{"xforwardedhost", "xforwardedserver", "xoriginalhost", "xhost", "xhttphostoverride"}
)

// fieldName drops case and punctuation, since CGI gives X-Host and X_Host the same name.
func fieldName(name string) string {
	return strings.Map(func(r rune) rune {
		if r < 'a' || r > 'z' {
			return -1
		}
		return r
	}, strings.ToLower(name))
}

// demand is all that a server could take a request to ask for. Rules must allow all of it.
type demand struct {
	methods []string
	// why explains the methods beyond the request's own.
	why  string
	path string
	// readings is empty if the request could lead to any path, and flaw then says why.
	readings []reading
	flaw     string
}

// demandOf returns a refusal instead for a request that no rule can allow.
func demandOf(r Request) (d demand, refusal string) {
	isUnsendable := func(c rune) bool { return c <= ' ' || c == 0x7f || c == '#' }
	if strings.EqualFold(r.Method, "CONNECT") {
		return d, "CONNECT would open a tunnel past the rules"
	}
	if !strings.HasPrefix(r.Target, "/") || strings.ContainsFunc(r.Target, isUnsendable) {
		return d, "its target is not a path"
	}
	path, query, _ := strings.Cut(r.Target, "?")
	d = demand{methods: []string{r.Method}, path: path}
	d.readings, d.flaw = readingsOf(path)
	if d.flaw != "" {
		d.flaw = "its path " + d.flaw
	}
	if refusal := d.readHeader(r.Header); refusal != "" {
		return d, refusal
	}
	for parameter := range strings.FieldsFuncSeq(query, func(c rune) bool { return c == '&' || c == ';' }) {
		name, value, _ := strings.Cut(parameter, "=")
		name, _, _ = strings.Cut(strings.ToLower(decode(name)), "[")
		if slices.Contains(methodParameters, strings.Trim(name, " +")) {
			d.addOverride(decode(value), "a parameter of its query names another method")
		}
	}
	if r.HasBody && slices.Contains([]string{"GET", "HEAD", "OPTIONS"}, r.Method) {
		d.add("POST", "a "+r.Method+" with a body counts as a POST too")
	}
	return d, ""
}

func (d *demand) readHeader(header map[string][]string) (refusal string) {
	hosts := 0
	for spelled, values := range header {
		switch name := fieldName(spelled); {
		case name == "host":
			hosts += len(values)
		case slices.Contains(hostHeaders, name),
			name == "forwarded" && strings.Contains(strings.ToLower(strings.Join(values, ",")), "host"):
			return "a header such as X-Forwarded-Host could select another site"
		case slices.Contains(pathHeaders, name):
			d.readings, d.flaw = nil, "a header such as X-Original-URL could replace its path"
		case slices.Contains(methodHeaders, name):
			d.addOverride(strings.Join(values, ","), "a header names another method")
		case name == "upgrade":
			if len(values) != 1 || !strings.EqualFold(strings.TrimSpace(values[0]), "websocket") {
				return "it would switch to a protocol that is not WebSocket"
			}
			if d.methods[0] == "GET" {
				d.methods[0] = webSocket
			}
			d.add(webSocket, "")
			d.why = "it opens a WebSocket"
		}
	}
	if hosts > 1 {
		return "it has more than one Host header"
	}
	return ""
}

func (d *demand) addOverride(list, why string) {
	for method := range strings.SplitSeq(strings.ToUpper(list), ",") {
		method = strings.TrimSpace(method)
		if slices.Contains(knownMethods, method) {
			d.add(method, why)
		} else if method != "" {
			d.add(anyMethod, why)
		}
	}
}

func (d *demand) add(method, why string) {
	if !slices.Contains(d.methods, method) {
		d.methods, d.why = append(d.methods, method), why
	}
}

// unmet returns the methods that none of the rules allows on the path, and a rule that allows one of the others.
func (d demand) unmet(rules []RequestRule) (methods []string, by *RequestRule) {
	methods = slices.Clone(d.methods)
	for i, rule := range rules {
		if slices.ContainsFunc(methods, rule.allowsMethod) && rule.path.allows(d.readings) {
			methods, by = slices.DeleteFunc(methods, rule.allowsMethod), &rules[i]
		}
	}
	return methods, by
}

// pushOf returns the POST that follows, if r is the GET with which git starts a push. That GET changes nothing, but git
// shows the text of its refusal, and has not yet asked for a password or packed any objects.
func pushOf(r Request) (push Request, isPush bool) {
	repository, isPush := strings.CutSuffix(r.Target, "/info/refs?service=git-receive-pack")
	return Request{Method: "POST", Target: repository + "/git-receive-pack"}, isPush && !strings.Contains(repository, "?")
}
