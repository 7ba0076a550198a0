package plan

import (
	"path"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon/cordon/internal/fsat"
	"github.com/cordon/cordon/internal/settings"
)

// namedAuthority is a file of authorities that a tool's settings name.
type namedAuthority struct {
	tool *settings.Tool
	path string
}

// authorityFile is what the command finds where a path to a file of authorities leads.
type authorityFile struct {
	// path is in the sandbox, and holds no link.
	path string
	// readable says that the command can read it, and that store describes it.
	exists, readable bool
	store            TrustStore
	// editable says that the command can write there, or that git would take a copy for an edit.
	editable, inImage bool
	// isCopy says that it is one of the plan's Copies, which does not exist yet.
	isCopy bool
}

// find looks for a file as the command will. A relative path starts at the command's folder.
func (t *truster) find(spelled string) authorityFile {
	if !path.IsAbs(spelled) {
		spelled = t.Plan.Dir + "/" + spelled
	}
	if text, isCopy := t.Copies[spelled]; isCopy {
		return authorityFile{path: spelled, exists: true, readable: true, isCopy: true, store: TrustStore{text: text}}
	}
	found := resolve(spelled, t.look)
	v, n := t.tree.at(found.path)
	f := authorityFile{path: found.path, exists: found.file.Exists() || found.broken, inImage: v.by.kind == kindImage}
	f.editable = !f.inImage && (v.access() == accessWrite || v.access().scratch() || t.inProject(v.host))
	switch {
	case f.inImage && found.file.IsRegular():
		// It is read now, since another run may merge the home's layers.
		data, err := local.ReadFile(t.inLayers(t.layers, found.path), maxBundle)
		f.readable, f.store.text = err == nil, string(data)
	case v.access() < accessRead || !found.file.IsRegular():
	case slices.Contains(t.covered, found.path):
		f.readable, f.store = true, t.coveredBy(n)
	case n != nil && n.content != nil:
		f.readable, f.store.text = n.copyAt == "", *n.content
	case fsat.Within(v.host, "/proc"): // where the supervisor would read its own variables
	case found.file.Size == 0: // as all are in a procfs that is mounted elsewhere
		f.readable = true
	default:
		found.path = v.host
		f.readable = t.mayCopy(found)
		f.store = TrustStore{source: v.host, identity: found.file.Identity, changed: found.file.Changed}
	}
	return f
}

// coveredBy returns the store whose copy cover has put at a node.
func (t *truster) coveredBy(n *node) TrustStore {
	i := slices.IndexFunc(t.Trust, func(f TrustFile) bool { return f.Path == n.copyAt })
	return t.Trust[i].Stores[0]
}

// mayCopy reports whether the supervisor, which may be root with all capabilities, reads no more in a host file
// than the command could.
func (t *truster) mayCopy(found resolved) bool {
	f := found.file
	return f.IsRegular() && f.Size <= maxBundle && !t.leavesArea(found) && local.Access(found.path, unix.R_OK) == nil &&
		(t.UID != 0 || f.UID == 0 || f.Perm()&0o004 != 0 || t.isHostile(found.path))
}

// look describes a path in the sandbox whose folder holds no link.
func (t *truster) look(inside string) *file {
	v, n := t.tree.at(inside)
	switch {
	case v.by.kind != kindImage:
		return t.files.at(v.host)
	case t.inLayers(t.layers, inside) != "":
		return t.files.at(t.inLayers(t.layers, inside))
	case n != nil && len(n.children) > 0:
		return someFolder
	}
	return noFile
}

// jdkFolders have a JDK in each entry.
var jdkFolders = []string{
	"/usr/lib/jvm", "/usr/lib64/jvm", "/usr/java", "/opt/java", "~/.jdks",
	"~/.sdkman/candidates/java", "$SDKMAN_DIR/candidates/java", "~/.asdf/installs/java", "$ASDF_DATA_DIR/installs/java",
	"$XDG_DATA_HOME/mise/installs/java", "$MISE_DATA_DIR/installs/java", "~/.jenv/versions",
}

// securityFolders are where a JDK has its keystores, and where conda has its JDK's.
var securityFolders = []string{"lib/security", "jre/lib/security", "lib/jvm/lib/security"}

// javaOptionVariables may name a keystore in place of the JDK's.
var javaOptionVariables = []string{
	"JAVA_TOOL_OPTIONS", "JDK_JAVA_OPTIONS", "_JAVA_OPTIONS", "JAVA_OPTS", "MAVEN_OPTS", "GRADLE_OPTS", "SBT_OPTS",
}

// coverToolchains covers the stores that JDKs and conda's environments bring along. Java reads no variable for this
// but JAVA_TOOL_OPTIONS, of which it prints a line at every start.
func (t *truster) coverToolchains() {
	env := t.Plan.Env
	prefixes := append(t.findPrefixes(), getenv(env, "JAVA_HOME"), getenv(env, "CONDA_PREFIX"))
	for dir := range strings.SplitSeq(getenv(env, "PATH"), ":") {
		if !slices.Contains(prefixes, path.Dir(dir)) {
			continue
		}
		if java := resolve(dir+"/java", t.look); java.file.IsRegular() {
			prefixes = append(prefixes, path.Dir(path.Dir(java.path)))
		}
	}
	for _, entry := range jdkFolders {
		for _, spelled := range t.expand(entry, t.Home) {
			prefixes = append(prefixes, t.entries(spelled)...)
		}
	}
	var seen []string
	for _, spelled := range prefixes {
		if !path.IsAbs(spelled) {
			continue
		}
		if prefix := resolve(spelled, t.look); prefix.file.IsDir() && !slices.Contains(seen, prefix.path) {
			seen = append(seen, prefix.path)
			t.coverPrefix(prefix)
		}
	}
	for _, variable := range javaOptionVariables {
		for option := range strings.FieldsSeq(getenv(env, variable)) {
			if _, store, ok := strings.Cut(option, "-Djavax.net.ssl.trustStore="); ok {
				t.cover(t.find(strings.Trim(store, `"'`)))
			}
		}
	}
}

func (t *truster) coverPrefix(prefix resolved) {
	if prefix.walk("conda-meta", t.look).file.IsDir() {
		t.cover(t.find(prefix.path + "/ssl/cacert.pem"))
	}
	// conda itself reads certifi's, and follows a redirect to its storage.
	if prefix.walk("condabin", t.look).file.IsDir() {
		python := path.Base(resolve(prefix.path+"/bin/python3", t.look).path)
		t.cover(t.find(prefix.path + "/lib/" + python + "/site-packages/certifi/cacert.pem"))
	}
	for _, below := range securityFolders {
		if dir := prefix.walk(below, t.look); dir.file.IsDir() && !t.cover(t.find(dir.path+"/jssecacerts")) {
			t.cover(t.find(dir.path + "/cacerts"))
		}
	}
}

// entries returns the paths in a folder of the sandbox's, in order.
func (t *truster) entries(spelled string) (paths []string) {
	dir := resolve(spelled, t.look)
	if !dir.file.IsDir() {
		return nil
	}
	v, _ := t.tree.at(dir.path)
	sources := []string{v.host}
	if v.by.kind == kindImage {
		sources = nil
		for _, layer := range t.layers {
			sources = append(sources, layer+dir.path)
		}
	}
	for _, source := range sources {
		listed, _ := local.ListPath(source, maxListed) // what cannot be listed adds nothing
		for _, e := range listed {
			paths = append(paths, join(dir.path, e.Name))
		}
	}
	slices.Sort(paths)
	return paths
}
