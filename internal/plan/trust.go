package plan

import (
	"path"
	"slices"
	"strconv"
	"strings"

	"github.com/cordon/cordon/internal/fault"
	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/guard"
	"github.com/cordon/cordon/mounts"
)

// This file makes programs trust the run's CA. Wherever it can, it covers a file of authorities that they read already
// with a copy that holds the CA too: that changes nothing for other hosts, and needs no variable.

const (
	// trustScratch is the run's own folder that holds the Plan's Trust. The command sees it at trustInside.
	trustScratch = "trust"
	trustInside  = copiesInside + "/trust"
	// hashedFolder, in that, is for SSL_CERT_DIR.
	hashedFolder = "certs"
	// maxTrustFiles bounds what settings and JDKs can make a launch copy.
	maxTrustFiles = 64
)

// TrustFile is a file that the supervisor writes before any command starts: some stores joined, and the run's CA added.
type TrustFile struct {
	// Path is on the host. If Hashed, it is a folder, in which the file gets the name that OpenSSL looks for.
	Path   string
	Hashed bool
	Stores []TrustStore
}

// TrustStore is a PEM bundle or a Java keystore.
type TrustStore struct {
	// source is a host file that the command may read, or "" if the plan has the text.
	source, text string
	// identity and changed tell a session that the host has a new version.
	identity fsat.Identity
	changed  int64
}

// Read returns the store's contents. The plan leaves that for the time in which init is busy.
func (s TrustStore) Read() ([]byte, error) {
	if s.source == "" {
		return []byte(s.text), nil
	}
	return local.ReadFile(s.source, maxBundle)
}

func sameTrustFile(a, b TrustFile) bool { return a.Path == b.Path && slices.Equal(a.Stores, b.Stores) }

// truster plans the trust in the run's CA.
type truster struct {
	*planner
	// required is false if only groups' redirects are intercepted. Every -p ci run has those and most never meet one,
	// so then nothing is done that could change how a program treats another host.
	required bool
	// folder is where the command sees the files, or "" if it cannot be given them.
	folder string
	// layers are the folders that an image's root is made of, the top one first.
	layers []string
	// covered are the paths at which the command finds a copy.
	covered []string
}

// addTrust comes after all that shows a file of authorities, and after addNetwork.
func (p *planner) addTrust() error {
	hosts, required := p.Network.Policy.Intercepted()
	if len(hosts) == 0 || !required && !p.hasProgram("cordon-proxy") {
		return nil
	}
	t := &truster{planner: p, required: required, layers: p.imageLayers()}
	p.Scratch = append(p.Scratch, trustScratch)
	if err := t.showFolder(); err != nil && required {
		return err
	}
	t.write(authorityName)
	roots, isCovered := t.coverSystem()
	for _, named := range p.authorities {
		t.cover(t.find(named.path))
	}
	t.coverToolchains()
	t.setVariables(roots, isCovered)
	return nil
}

func (p *planner) hasProgram(name string) bool {
	return slices.ContainsFunc(p.Programs, func(program string) bool {
		return path.Base(program) == name && p.resolve(program).file.Exists()
	})
}

func (t *truster) hostFolder() string { return guard.ScratchPath(t.StatePath, t.RunID, trustScratch) }

func (t *truster) showFolder() error {
	if t.Engine.InPlace() {
		t.folder = t.hostFolder()
		return nil
	}
	// Inside another sandbox, variables may name that one's files.
	folder := trustInside
	for i := 2; t.files.at(folder).Exists(); i++ {
		folder = trustInside + strconv.Itoa(i)
	}
	if v, _ := t.tree.at(folder); v.access() != accessEmpty && v.by.kind != kindImage {
		return fault.New("programs cannot be given the run's CA: it goes in "+folder+", which has the "+v.rule().String(),
			"grant less than all of /run")
	}
	n := t.tree.root.ensure(folder)
	n.fixed = []mounts.Op{{Kind: mounts.Bind, Source: t.hostFolder(), Target: folder}}
	n.add(&rule{kind: kindRead, key: "read", text: folder, origin: builtIn, source: t.hostFolder()})
	t.letRead(folder)
	t.folder = folder
	return nil
}

// write plans a file of these stores and the CA, unless there is one. It returns that file's name.
func (t *truster) write(name string, stores ...TrustStore) string {
	i := slices.IndexFunc(t.Trust, func(f TrustFile) bool { return !f.Hashed && slices.Equal(f.Stores, stores) })
	if i < 0 {
		i, t.Trust = len(t.Trust), append(t.Trust, TrustFile{Path: t.hostFolder() + "/" + name, Stores: stores})
	}
	return strings.TrimPrefix(t.Trust[i].Path, t.hostFolder()+"/")
}

// copyOf plans a copy of one file of authorities, and returns its name.
func (t *truster) copyOf(f authorityFile) string {
	return t.write(strconv.Itoa(len(t.Trust))+"-"+path.Base(f.path), f.store)
}

// cover puts a copy with the run's CA in a file's place, and reports whether the command finds one there.
func (t *truster) cover(f authorityFile) bool {
	switch {
	case !f.readable:
		return false
	case slices.Contains(t.covered, f.path):
		return true
	case len(t.covered) >= maxTrustFiles, f.editable, f.isCopy, f.inImage && !t.required:
		return false
	case f.inImage:
		t.linkInImage(f.path, t.copyOf(f))
	default:
		n := t.tree.root.ensure(f.path)
		n.content, n.copyAt = new(string), t.hostFolder()+"/"+t.copyOf(f)
		t.letRead(f.path)
		if t.Engine.InPlace() {
			t.serveCopy(f.path, n.copyAt)
		}
	}
	t.covered = append(t.covered, f.path)
	return true
}

// linkInImage covers an image's file with a link. A package could not replace a mount, and a change to a file in the
// top layer would save the CA in the home's.
func (t *truster) linkInImage(target, name string) {
	t.tree.root.ensure(target).fixed = []mounts.Op{{Kind: mounts.Symlink, Target: target, Data: t.folder + "/" + name}}
}

// systemBundles are where distributions keep their roots. The first that exists stands for all.
var systemBundles = []string{
	"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/ca-bundle.pem",
	"/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem", "/etc/pki/tls/cacert.pem", "/etc/pki/tls/cert.pem",
	"/etc/ssl/cert.pem", "/etc/ssl/certs/ca-bundle.crt", "/etc/pki/tls/certs/ca-bundle.trust.crt",
}

// coverSystem returns the system's roots, if it has any. isCovered says that its bundle holds the CA for all of the run.
func (t *truster) coverSystem() (roots []TrustStore, isCovered bool) {
	for _, spelled := range systemBundles {
		f := t.find(spelled)
		if f.readable && roots == nil {
			roots = []TrustStore{f.store}
			if t.required || !f.inImage {
				t.write(bundleName, roots...)
			}
			isCovered = t.cover(f) && !f.inImage
		}
		t.cover(f)
	}
	if roots == nil && t.profile.Image != "" {
		roots = t.lendRoots()
	}
	return roots, isCovered
}

// lendRoots gives an image with no bundle the host's. With the CA alone in the bundle that a variable names,
// a program that brings roots of its own would lose them.
func (t *truster) lendRoots() (roots []TrustStore) {
	for _, spelled := range systemBundles {
		if found := t.resolve(spelled); roots == nil && t.mayCopy(found) && !t.isHostile(found.path) {
			data, _ := local.ReadFile(found.path, maxBundle) // then the image gets none
			roots = []TrustStore{{text: string(certificatesIn(data))}}
		}
	}
	if f := t.find(systemBundles[0]); t.required && f.inImage && !f.exists {
		t.linkInImage(f.path, t.write(bundleName, roots...))
	} else if !t.required && roots != nil {
		t.write(hashedFolder+"/roots.pem", roots...)
	}
	return roots
}
