<?php
// Prints mediawiki.tsv. Run it in an installed wiki:
//
//	php maintenance/runScript.php /path/to/mediawiki.php > mediawiki.tsv

class PrintWords extends Maintenance {
	private const PAGES = [ 'Recentchanges', 'Newpages', 'MyLanguage', 'Filepath', 'Redirect', 'Userlogin', 'CreateAccount',
		'LinkAccounts', 'Confirmemail', 'Invalidateemail', 'PasswordReset', 'ChangeCredentials' ];

	public function execute() {
		$services = MediaWiki\MediaWikiServices::getInstance();
		$english = $this->words( $services->getLanguageFactory()->getLanguage( 'en' ) );
		echo '# What MediaWiki ' . MW_VERSION . " calls its special pages, as mediawiki.php asked it. The words are its translators'.\n";
		echo "en\t" . implode( "\t", $english ) . "\n";
		foreach ( array_diff( array_keys( $services->getLanguageNameUtils()->getLanguageNames() ), [ 'en' ] ) as $code ) {
			$words = $this->words( $services->getLanguageFactory()->getLanguage( $code ) );
			$differing = array_map( fn ( $word, $same ) => $word === $same ? '' : $word, $words, $english );
			echo rtrim( "$code\t" . implode( "\t", $differing ), "\t" ) . "\n";
			$services->getLocalisationCache()->unloadAll();
		}
	}

	private function words( Language $language ): array {
		$aliases = $language->getSpecialPageAliases();
		$pages = array_map( fn ( $page ) => $language->ucfirst( $aliases[$page][0] ), self::PAGES );
		return str_replace( ' ', '_', [ $language->getNsText( NS_SPECIAL ), ...$pages ] );
	}
}

$maintClass = PrintWords::class;
require_once RUN_MAINTENANCE_IF_MAIN;
