package intercept

import (
	"encoding/base64"
	"io"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"testing"

	"github.com/cordon/cordon/internal/fault"
)

func basic(credentials string) string {
	return "Basic " + base64.StdEncoding.EncodeToString([]byte(credentials))
}

// record starts r with a server that hands over each request as text.
func record(t *testing.T, r *rig) <-chan string {
	got := make(chan string, 1)
	r.start(t, func(_ http.ResponseWriter, r *http.Request) { got <- string(must(httputil.DumpRequest(r, true))) })
	return got
}

func TestValueTakesThePlaceOfItsStandIn(t *testing.T) {
	eachVersion(t, func(t *testing.T, r *rig) {
		got := record(t, r)
		for sent, want := range map[string]string{
			"Authorization: Bearer " + standIn:                               "Authorization: Bearer " + value,
			"X-Api-Key: " + standIn:                                          "X-Api-Key: " + value,
			"Cookie: a=" + standIn + "; b=" + standIn:                        "Cookie: a=" + value + "; b=" + value,
			"Authorization: " + basic("git:"+standIn):                        "Authorization: " + basic("git:"+value),
			"Authorization: " + basic(standIn+":x"):                          "Authorization: " + basic(value+":x"),
			"Authorization: " + strings.TrimRight(basic("me:"+standIn), "="): "Authorization: " + basic("me:"+value),
			"Authorization: basic " + basic(":" + standIn)[6:]:               "Authorization: basic " + basic(":" + value)[6:],
			"Authorization: Basic " + standIn:                                "Authorization: Basic " + value,
		} {
			r.get("/", sent)
			if request, used := <-got, r.event().Secrets; !strings.Contains(request, want+"\r\n") || !slices.Equal(used, []string{"KEY"}) {
				t.Errorf("%s arrived as %q, using %q", sent, request, used)
			}
		}
	})
}

func TestValueGoesNowhereElse(t *testing.T) {
	const header = "Authorization: Bearer " + standIn
	check := func(r *rig, method, path string, body io.Reader, headers ...string) {
		t.Helper()
		got := record(t, r)
		r.read(r.send(r.request(method, path, body, headers...)))
		if request := <-got; strings.Contains(request, value) || r.event().Secrets != nil {
			t.Errorf("the server got %q", request)
		}
	}
	check(&rig{secrets: boundSecret()}, "POST", "/"+standIn+"?key="+standIn, strings.NewReader(standIn))
	check(&rig{secrets: boundSecret()}, "TRACE", "/", nil, header)
	check(&rig{secrets: boundSecret(), plain: true}, "GET", "/", nil, header)
	check(&rig{secrets: []Secret{{"KEY", value, standIn, rules("other.test", site+":8443")}}}, "GET", "/", nil, header)
	var headers []string
	for _, name := range []string{"User-Agent", "Range", "Content-Type", "X-Amz-Meta-A", "x_forwarded_host", "Sec-WebSocket-Key"} {
		headers = append(headers, name+": "+standIn)
	}
	check(&rig{secrets: boundSecret()}, "GET", "/", nil, headers...)
}

func TestValueThatNoHeaderCanHold(t *testing.T) {
	broken := value[:20] + "\r\nX: " + value[25:]
	r := &rig{secrets: []Secret{{"KEY", broken, standIn, rules(site)}}}
	got := record(t, r)
	response, body := r.get("/", "X-Key: "+standIn)
	if response.StatusCode != http.StatusBadGateway || !strings.Contains(body, "KEY has a line break") ||
		strings.Contains(body, value[:8]) || fault.Fix(r.event().Failure) == "" || r.dials.Load() != 0 {
		t.Errorf("got %d %q", response.StatusCode, body)
	}
	r.get("/", "Authorization: "+basic("me:"+standIn))
	if !strings.Contains(<-got, basic("me:"+broken)) {
		t.Error("it does not pass as Basic credentials")
	}
}
