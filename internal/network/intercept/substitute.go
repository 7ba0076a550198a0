package intercept

import (
	"encoding/base64"
	"net/http"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/network/policy"
)

// dataHeaders carry no credentials. Servers store, hash, cut up or route by them, so a value could come back in a form
// that is not recognised, or go elsewhere. A name that ends in * is a prefix.
var dataHeaders = []string{
	"Host", "Forwarded", "X-Forwarded-*", "X-Original-*", "X-Rewrite-Url", "X-Real-Ip", "X-Host", "Via",
	"Origin", "Referer", "User-Agent", "From", "Destination", "Location", "Link", "Slug", "Title",
	"Accept*", "Content-*", "If-*", "Range", "X-Ms-Range", "Prefer", "Cache-Control", "Expect", "Access-Control-*",
	"X-Http-Method*", "X-Method-Override", "Sec-Websocket-Key", "Sec-Websocket-Extensions",
	"Idempotency-Key", "X-Request-Id", "X-Correlation-Id", "Traceparent", "Tracestate", "Baggage",
	"X-Amz-Meta-*", "X-Amz-Tagging", "X-Amz-Website-*", "X-Goog-Meta-*", "X-Ms-Meta-*", "X-Ms-Blob-*", "X-Object-Meta-*",
	"Upload-Metadata", "Dropbox-Api-Arg",
}

func isDataHeader(name string) bool {
	// CGI servers read _ as -.
	name = http.CanonicalHeaderKey(strings.ReplaceAll(name, "_", "-"))
	return slices.ContainsFunc(dataHeaders, func(pattern string) bool {
		prefix, isPrefix := strings.CutSuffix(pattern, "*")
		return name == pattern || isPrefix && strings.HasPrefix(name, prefix)
	})
}

func boundTo(secrets []Secret, host policy.Host, port uint16) (bound []Secret) {
	for _, secret := range secrets {
		if secret.StandIn != "" && slices.ContainsFunc(secret.Hosts, func(r policy.Rule) bool { return r.Matches(host, port) }) {
			bound = append(bound, secret)
		}
	}
	return bound
}

// substitute puts each value where its stand-in is in the request's headers, and returns the names of those it used.
func substitute(request *http.Request, secrets []Secret) (used []string, err error) {
	if policy.IsEcho(request.Method) {
		return nil, nil
	}
	for name, values := range request.Header {
		for i, value := range values {
			replaced, names := substituteValue(value, secrets)
			if len(names) == 0 || isDataHeader(name) {
				continue
			}
			if !httpguts.ValidHeaderFieldValue(replaced) {
				return nil, fault.New("the secret "+strings.Join(names, " or ")+
					" has a line break or a control character, which no header can hold",
					"set the secret again without it, or send it as Basic credentials")
			}
			values[i], used = replaced, append(used, names...)
		}
	}
	slices.Sort(used)
	return slices.Compact(used), nil
}

func substituteValue(value string, secrets []Secret) (string, []string) {
	if scheme, token, _ := strings.Cut(value, " "); strings.EqualFold(scheme, "Basic") {
		credentials, err := base64.RawStdEncoding.DecodeString(strings.Trim(token, " ="))
		if replaced, names := replaceStandIns(string(credentials), secrets); err == nil && len(names) > 0 {
			return scheme + " " + base64.StdEncoding.EncodeToString([]byte(replaced)), names
		}
	}
	// Some services take a key as it is after "Basic".
	return replaceStandIns(value, secrets)
}

func replaceStandIns(text string, secrets []Secret) (_ string, names []string) {
	var pairs []string
	for _, secret := range secrets {
		if strings.Contains(text, secret.StandIn) {
			pairs, names = append(pairs, secret.StandIn, secret.Value), append(names, secret.Name)
		}
	}
	if names == nil {
		return text, nil
	}
	return strings.NewReplacer(pairs...).Replace(text), names
}
