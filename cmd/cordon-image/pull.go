package main

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/remote/transport"
	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/store/images"
)

func (inv *invocation) pullCommand(args []string) error {
	reference, err := inv.parse(args[0])
	if err != nil {
		return err
	}
	spelled, _, _ := strings.Cut(args[0], "@")
	name, err := chooseName(args, strings.TrimSuffix(path.Base(spelled), ":latest"))
	if err != nil {
		return err
	}
	return inv.pull(reference, name)
}

func (inv *invocation) parse(text string) (name.Reference, error) {
	var options []name.Option
	if inv.plainHTTP {
		options = append(options, name.Insecure)
	}
	reference, err := name.ParseReference(text, options...)
	if err != nil {
		return nil, fault.WithFix(err,
			"write [REGISTRY/]REPOSITORY[:TAG][@sha256:DIGEST], in lower case and with no https://")
	}
	return reference, nil
}

func (inv *invocation) pull(reference name.Reference, name string) error {
	err := inv.add(images.Image{Name: name}, func(_ *images.Draft, u *unpacker, image *images.Image) error {
		return inv.fetch(reference, u, image)
	})
	if err == nil {
		return nil
	}
	fix := cmp.Or(fault.Fix(err), "check the reference and the network, and run the command again")
	if refusal, ok := errors.AsType[*transport.Error](err); ok &&
		(refusal.StatusCode == http.StatusUnauthorized || refusal.StatusCode == http.StatusForbidden) {
		fix = "check the reference, or log in: docker login " + reference.Context().RegistryStr()
	}
	return fault.WithFix(fmt.Errorf("cannot pull %s: %w", reference, err), fix)
}

func (inv *invocation) fetch(reference name.Reference, u *unpacker, image *images.Image) error {
	found, err := remote.Get(reference, remote.WithContext(inv.ctx),
		remote.WithAuthFromKeychain(authn.DefaultKeychain), remote.WithUserAgent("cordon"),
		remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}),
		remote.WithTransport(tlsOnly{remote.DefaultTransport, inv.plainHTTP}))
	if err != nil {
		return err
	}
	// The library checks each manifest against the digest that led to it.
	chosen, err := found.Image()
	if err != nil {
		return err
	}
	manifest, err := chosen.Manifest()
	if err != nil {
		return err
	}
	digest, err := chosen.Digest()
	if err != nil {
		return err
	}
	image.Digest, image.Source = digest.String(), reference.Context().Digest(found.Digest.String()).String()
	if inv.reuse(image) {
		return nil
	}
	var total int64
	for _, d := range append(slices.Clip(manifest.Layers), manifest.Config) {
		total += d.Size
		if d.Size < 0 || len(d.URLs) > 0 {
			return errors.New("its manifest has a part with no size, or one that is kept outside the registry")
		} else if err := u.bounds.check(total, 0); err != nil {
			return err
		}
	}
	bar := progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr),
		progressbar.OptionSetVisibility(term.IsTerminal(int(os.Stderr.Fd()))),
		progressbar.OptionSetDescription(image.Name), progressbar.OptionShowBytes(true), progressbar.OptionShowCount(),
		progressbar.OptionSetWidth(24), progressbar.OptionThrottle(100*time.Millisecond),
		progressbar.OptionSetRenderBlankState(true),
		progressbar.OptionOnCompletion(func() { fmt.Fprintln(os.Stderr) }))
	_, err = fromManifest(manifest, func(d v1.Descriptor) blob {
		return blob{d.Digest.String(), func() (io.ReadCloser, error) {
			layer, err := chosen.LayerByDigest(d.Digest)
			if err != nil {
				return nil, err
			}
			stream, err := layer.Compressed()
			return struct {
				io.Reader
				io.Closer
			}{io.TeeReader(stream, bar), stream}, err
		}}
	}).unpack(u, image)
	if err != nil && term.IsTerminal(int(os.Stderr.Fd())) {
		_ = bar.Clear() // the error matters more
	}
	return err
}

// reuse completes the record from an image of the same digest, whose files then stay until the program ends.
func (inv *invocation) reuse(image *images.Image) bool {
	list, _ := images.List(inv.store) // one that cannot be read is fetched again
	i := slices.IndexFunc(list, func(old images.Image) bool { return old.Digest == image.Digest })
	if i < 0 {
		return false
	}
	if _, err := list[i].Hold(inv.store); err != nil {
		return false
	}
	image.Env, image.Size = list[i].Env, list[i].Size
	return true
}

// tlsOnly keeps a login from being sent in the clear. The library would fall
// back to plain HTTP for any private address.
type tlsOnly struct {
	next   http.RoundTripper
	waived bool
}

func (t tlsOnly) RoundTrip(request *http.Request) (*http.Response, error) {
	host := request.URL.Hostname()
	if address, _ := netip.ParseAddr(host); request.URL.Scheme != "https" &&
		!t.waived && host != "localhost" && !address.IsLoopback() {
		return nil, fault.New("not without TLS", "if you trust the network, --plain-http")
	}
	return t.next.RoundTrip(request)
}
