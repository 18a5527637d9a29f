// Package asset tells the parts of a page from pages. A browser or a search engine
// fetches a page's styles, scripts, fonts and images in a burst.
package asset

import (
	"bytes"
	"slices"
	"strings"
)

// IsType reports whether a media type is an asset's.
func IsType(mediaType string) bool {
	return slices.ContainsFunc([]string{"text/css", "text/javascript", "application/javascript", "application/x-javascript", "image/", "font/"},
		func(prefix string) bool { return strings.HasPrefix(mediaType, prefix) })
}

// files are the extensions of what people download.
var files = setOf(`7z apk appimage bin bundle bz2 deb dmg exe gz img iso jar lz msi pkg rar rpm tar tbz tbz2 tgz txz whl xz zip zst
	asc bib csv diff ics json md5 patch ris sha1 sha256 sha512 sig sql torrent tsv txt vcf xml
	doc docx epub mobi odg odp ods odt pdf ppt pptx ps rtf xls xlsx
	avi flac m4a mkv mov mp3 mp4 ogg ogv opus tif tiff wav webm`)

func setOf(words string) map[string]bool {
	set := make(map[string]bool)
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}

// fileFolders are the parts of a path below which any name is a file's.
var fileFolders = setOf("raw plain download downloads attachment attachments")

// IsFile reports whether path is that of an archive, a document, an image or the like.
func IsFile(path []byte) bool {
	name := path
	for i := bytes.IndexByte(name, '/'); i >= 0; i = bytes.IndexByte(name, '/') {
		if fileFolders[string(name[:i])] {
			return true
		}
		name = name[i+1:]
	}
	dot := bytes.LastIndexByte(name, '.')
	return dot >= 0 && (files[strings.ToLower(string(name[dot+1:]))] || IsPath(path))
}

// IsPath reports whether path is that of a style, script, font or image.
func IsPath(path []byte) bool {
	// MediaWiki and WordPress make their styles and scripts with these.
	switch string(path[bytes.LastIndexByte(path, '/')+1:]) {
	case "load.php", "load-styles.php", "load-scripts.php":
		return true
	}
	var buf [5]byte
	extension := path[bytes.LastIndexByte(path, '.')+1:]
	if len(extension) > len(buf) {
		return false
	}
	for i, c := range extension {
		buf[i] = c | 0x20
	}
	switch string(buf[:len(extension)]) {
	case "css", "js", "mjs", "woff", "woff2", "ttf", "otf", "eot",
		"png", "apng", "jpg", "jpeg", "gif", "webp", "avif", "jxl", "svg", "ico", "bmp":
		return true
	}
	return false
}
