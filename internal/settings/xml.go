package settings

import (
	"encoding/xml"
	"fmt"
	"io"
	"slices"
	"strings"

	"golang.org/x/text/encoding/charmap"
)

// element is one of Maven's, which has either children or text, or of NuGet's, whose settings are attributes.
type element struct {
	xml.StartElement
	text     []byte
	children []*element
}

func rewriteXML(text string, f *filter) (string, error) {
	root, err := f.parseXML(text)
	if err != nil {
		return "", err
	}
	if root == nil {
		return f.tool.empty, nil
	}
	if written := f.element(nil, root); written != "" {
		return written, nil
	}
	return f.tool.empty, nil
}

func (f *filter) parseXML(text string) (root *element, err error) {
	decoder := xml.NewDecoder(strings.NewReader(text))
	decoder.Entity = xml.HTMLEntity // as Maven takes them
	decoder.CharsetReader = func(name string, input io.Reader) (io.Reader, error) {
		if matches("iso-8859-1 latin1 windows-1252 cp1252", strings.ToLower(name)) {
			return charmap.Windows1252.NewDecoder().Reader(input), nil
		}
		return input, nil // decode has seen to UTF-16, and the decoder refuses what is not UTF-8
	}
	var open []*element
	for {
		// Token would replace the prefixes of names.
		token, err := decoder.RawToken()
		if err == io.EOF && len(open) == 0 {
			return root, nil
		}
		isValid := err == nil
		switch t := token.(type) {
		case xml.StartElement:
			e := &element{StartElement: t}
			if len(open) > 0 {
				open[len(open)-1].children = append(open[len(open)-1].children, e)
			} else {
				isValid, root = root == nil, e
			}
			open = append(open, e)
		case xml.EndElement:
			isValid = len(open) > 0 && open[len(open)-1].Name == t.Name
			open = open[:max(len(open)-1, 0)]
		case xml.CharData:
			if len(open) > 0 {
				open[len(open)-1].text = append(open[len(open)-1].text, t...)
			} else {
				isValid = strings.TrimSpace(string(t)) == ""
			}
		case xml.Comment:
			f.comment(strings.ReplaceAll(withoutExamples(string(t)), "<", "\n"))
		}
		if !isValid {
			line, _ := decoder.InputPos()
			return nil, fmt.Errorf("line %d is not XML", line)
		}
		if len(open) > maxDepth {
			return nil, errTooDeep
		}
	}
}

// element returns what is kept of e, or "".
func (f *filter) element(above []string, e *element) string {
	key := append(slices.Clip(above), e.Name.Local)
	name, indent := qualified(e.Name), strings.Repeat("  ", len(above))
	attributes, ok := f.attributes(above, e)
	var body strings.Builder
	for _, child := range e.children {
		written := f.element(key, child)
		ok = ok && (written != "" || !isEssential(child.Name.Local))
		body.WriteString(written)
	}
	text := strings.TrimSpace(string(e.text))
	switch {
	case !ok, len(e.children) > 0 && body.Len() == 0:
		return ""
	case len(e.children) > 0:
		f.comment(text)
		return indent + "<" + name + attributes + ">\n" + body.String() + indent + "</" + name + ">\n"
	case text == "":
		return indent + "<" + name + attributes + "/>\n"
	}
	if text, ok = f.setting(key, text); !ok {
		return ""
	}
	return indent + "<" + name + attributes + ">" + escapeXML(text) + "</" + name + ">\n"
}

// attributes fails if one is left out. NuGet writes a setting as <add key="NAME" value="VALUE"/>.
func (f *filter) attributes(above []string, e *element) (written string, ok bool) {
	for _, a := range e.Attr {
		key := append(slices.Clip(above), e.Name.Local, a.Name.Local)
		if i := slices.IndexFunc(e.Attr, isKeyAttribute); i >= 0 && a.Name.Local == "value" {
			key = append(slices.Clip(above), e.Attr[i].Value)
		}
		value := a.Value
		if isKeyAttribute(a) || len(above) == 0 { // a name, or a schema
			ok = f.section(value)
		} else {
			value, ok = f.setting(key, value)
		}
		if !ok {
			return "", false
		}
		written += " " + qualified(a.Name) + `="` + escapeXML(value) + `"`
	}
	return written, true
}

func isKeyAttribute(a xml.Attr) bool { return a.Name.Local == "key" }

func qualified(name xml.Name) string { return strings.TrimPrefix(name.Space+":"+name.Local, ":") }

func escapeXML(text string) string {
	var out strings.Builder
	_ = xml.EscapeText(&out, []byte(text)) // a Builder takes all
	return out.String()
}

// withoutExamples removes from a comment the made-up logins of the settings.xml that comes with Maven.
func withoutExamples(comment string) string {
	for _, example := range []string{
		"<password>proxypass</password>", "<password>repopwd</password>", "<privateKey>/path/to/private/key</privateKey>",
		"<passphrase>optional; leave empty if not used.</passphrase>",
	} {
		comment = strings.ReplaceAll(comment, example, "")
	}
	return comment
}
