package settings

import (
	"errors"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
)

// maxYAMLNodes bounds what aliases can make of a small file.
const maxYAMLNodes = 50000

// yamlCopier builds a tree with no comment and no alias.
type yamlCopier struct {
	*filter
	nodes int
	err   error
}

func rewriteYAML(text string, f *filter) (string, error) {
	// The library does not keep every comment.
	for _, line := range numberedLines(text) {
		if _, comment, found := strings.Cut(line, "#"); found {
			f.comment(comment)
		}
	}
	var document yaml.Node
	if err := yaml.Unmarshal([]byte(text), &document); err != nil {
		// The rest of the message may quote the file.
		if place, _, _ := strings.Cut(strings.TrimPrefix(err.Error(), "yaml: "), ":"); strings.HasPrefix(place, "line ") {
			return "", errors.New("it is not YAML, near " + place)
		}
		return "", errors.New("it is not YAML")
	}
	if len(document.Content) == 0 || document.Content[0].Tag == "!!null" {
		return "", nil
	}
	if document.Content[0].Kind != yaml.MappingNode {
		return "", errors.New("it is not a mapping of keys to values")
	}
	c := yamlCopier{filter: f}
	root := c.copy(nil, document.Content[0], 0)
	if c.err != nil || root == nil {
		return "", c.err
	}
	var out strings.Builder
	encoder := yaml.NewEncoder(&out)
	encoder.SetIndent(2)
	if errors.Join(encoder.Encode(root), encoder.Close()) != nil {
		return "", errors.New("it is not YAML")
	}
	return out.String(), nil
}

// copy returns nil for what is left out.
func (c *yamlCopier) copy(key []string, n *yaml.Node, depth int) *yaml.Node {
	c.nodes++
	if depth > maxDepth {
		c.err = errTooDeep
	} else if c.nodes > maxYAMLNodes {
		c.err = errors.New("it has more than 50,000 values")
	}
	if c.err != nil {
		return nil
	}
	kept := &yaml.Node{Kind: n.Kind, Style: n.Style &^ yaml.TaggedStyle}
	switch n.Kind {
	case yaml.AliasNode:
		return c.copy(key, n.Alias, depth+1)
	case yaml.ScalarNode:
		value, ok := c.setting(key, n.Value)
		if !ok {
			return nil
		}
		kept.Value = value
		return kept
	case yaml.SequenceNode:
		for _, item := range n.Content {
			if copied := c.copy(key, item, depth+1); copied != nil {
				kept.Content = append(kept.Content, copied)
			}
		}
	default:
		for pair := range slices.Chunk(n.Content, 2) {
			name := pair[0].Value
			value := c.copy(append(slices.Clip(key), name), pair[1], depth+1)
			if value != nil && pair[0].Kind == yaml.ScalarNode && c.section(name) {
				keptKey := &yaml.Node{Kind: yaml.ScalarNode, Style: pair[0].Style &^ yaml.TaggedStyle, Value: name}
				kept.Content = append(kept.Content, keptKey, value)
			} else if depth > 0 && isEssential(name) {
				return nil
			}
		}
	}
	if len(kept.Content) == 0 && len(n.Content) > 0 {
		return nil
	}
	return kept
}
