//go:build unix

package apps

import (
	"fmt"
	"net"
	"os/exec"
	"os/user"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/caddyrobots/caddy-robots/internal/testenv"
)

const wordPressConfig = `<?php
define('DB_NAME', 'wp');
define('DB_USER', 'root');
define('DB_PASSWORD', '');
define('DB_HOST', '%s');
define('WP_HOME', '%[2]s');
define('WP_SITEURL', '%[2]s');
define('WP_HTTP_BLOCK_EXTERNAL', true);
define('DISABLE_WP_CRON', true);
define('WP_DEFAULT_THEME', 'twentytwentythree');
$table_prefix = 'wp_';
defined('ABSPATH') || define('ABSPATH', __DIR__ . '/');
require_once ABSPATH . 'wp-settings.php';
`

// The plugin keeps WordPress from calling anyone, itself included.
const wordPressOffline = `<?php
add_filter('pre_http_request', fn() => new WP_Error('offline', 'offline'));
add_filter('pre_wp_mail', '__return_true');
`

const wordPressInstall = `<?php
$db = new mysqli('%s', 'root', '', '', %s);
$db->query('CREATE DATABASE wp');
define('WP_INSTALLING', true);
$_SERVER['HTTP_HOST'] = 'localhost';
require 'wp-load.php';
require 'wp-admin/includes/upgrade.php';
wp_install('Blog', '%s', 'owner@example.com', true, '', '%s');
$wp_rewrite->set_permalink_structure('/%%postname%%/');
update_option('show_avatars', 0);
update_option('posts_per_page', 3);
for ($i = 1; $i <= 5; $i++) {
	$post = wp_insert_post(['post_title' => "Article $i", 'post_status' => 'publish', 'post_author' => 1, 'tags_input' => ['news'],
		'post_content' => "<p>The text of article $i.</p><a href='" . home_url("/?s=article+$i") . "'>More like this</a>"]);
	wp_insert_comment(['comment_post_ID' => $post, 'comment_content' => 'A comment.', 'comment_approved' => 1]);
}
wp_insert_post(['post_title' => 'Search', 'post_status' => 'publish', 'post_author' => 1, 'post_type' => 'page']);
wp_insert_post(['post_title' => 'wp-login.php and xmlrpc.php', 'post_status' => 'publish', 'post_author' => 1, 'tags_input' => ['wp-json', 'search']]);
delete_option('rewrite_rules');
`

// WordPress starts a blog at a URL, with the posts /article-1/ to /article-5/, and a page, a
// post and tags whose names look like costly pages.
func WordPress(tb testing.TB, url string) App {
	const source = "/usr/share/wordpress"
	testenv.Directory(tb, source)
	php, dir := testenv.Program(tb, "php"), tempDir(tb)
	database, root := startMariaDB(tb, dir), filepath.Join(dir, "wordpress")
	run(tb, exec.Command("sh", "-c", `mkdir "$2" && cd "$1" && cp -rL *.php wp-admin wp-includes /var/lib/wordpress/wp-content "$2"`, "sh", source, root))
	write(tb, filepath.Join(root, "wp-config.php"), fmt.Sprintf(wordPressConfig, database, url))
	write(tb, filepath.Join(root, "wp-content/mu-plugins/offline.php"), wordPressOffline)
	host, port, _ := net.SplitHostPort(database)
	write(tb, filepath.Join(dir, "install.php"), fmt.Sprintf(wordPressInstall, host, port, User, Password))
	install := exec.Command(php, filepath.Join(dir, "install.php"))
	install.Dir = root
	run(tb, install)
	return App{root, startPHP(tb, dir)}
}

func startMariaDB(tb testing.TB, dir string) (address string) {
	account, err := user.Current()
	require.NoError(tb, err)
	address = testenv.FreeAddress(tb)
	host, port, _ := net.SplitHostPort(address)
	common := []string{"--no-defaults", "--datadir=" + dir + "/db", "--user=" + account.Username, "--innodb-log-file-size=8M"}
	run(tb, exec.Command(testenv.Program(tb, "mariadb-install-db"), append(common, "--auth-root-authentication-method=normal", "--skip-test-db", "--skip-name-resolve")...))
	serve(tb, exec.Command(testenv.Program(tb, "mariadbd", "/usr/sbin/mariadbd"),
		append(common, "--socket="+dir+"/db.sock", "--bind-address="+host, "--port="+port, "--skip-name-resolve")...), address)
	return address
}
