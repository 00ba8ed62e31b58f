"""Translate the function words, negations and genre names of some other languages.

Other words are searched for as they are, or as their English cognates.
"""

import re
from collections.abc import Sequence

from recbook.agent.parsing.tokens import STOP_WORDS, Token, build_word_set
from recbook.data.titles import normalize_title

# Spanish, Portuguese, French, Italian, German and Dutch, then Russian, Chinese, Japanese and Korean. A final "*"
# matches any ending.
TRANSLATIONS = {
    "horror": "terror miedo medo horreur épouvante peur orrore paura grusel* ужас* страшн* 恐怖 ホラー 怖い 공포",
    "comedy": "comedia comedias comédie commedi* komödie* divertid* "
    "gracios* engraçad* drôle* marrant* divertent* lustig* "
    "witzig* grappig* reír rire ridere lachen комеди* смешн* 喜剧 喜劇 搞笑 コメディ 코미디",
    "romantic": "romántico* romántica* romantique* "
    "romantisch* romantici amor amour amore liebe liebes* романти* любви любовь "
    "爱情 愛情 浪漫 恋愛 ロマン 로맨",
    "action": "acción ação azione actie боевик* 动作 動作 アクション 액션",
    "adventure": "aventura* aventure* avventur* abenteuer* приключен* 冒险 冒険 모험",
    "animated": "animad* animación animação animés animato animati animazione dibujos desenho* "
    "dessin* cartone cartoni zeichentrick* tekenfilm* мульт* 动画 動畫 卡通 アニメ 애니메이션",
    "children": "niño* niña* infantil* crianças criança enfant* bambin* kinder* kinderen familia famille famiglia "
    "familie familien* детск* детей 儿童 孩子 子供 子ども 어린이",
    "crime": "crimen policiac* policier* poliziesc* krimi* misdaad* криминал* 犯罪 범죄",
    "documentary": "documental* documentaire* documentario documentari dokumentar* "
    "документальн* 纪录 ドキュメンタリー 다큐",
    "mystery": "misterio* mystère* mistero giallo детектив* 悬疑 推理 ミステリー",
    "scifi": "ficción ficção fantascienza фантастик* 科幻",
    "thriller": "suspenso spannend* триллер* 惊悚 スリラー サスペンス 스릴러",
    "war": "guerra* guerre* bélic* krieg* oorlog* войн* военн* 战争 戰爭 戦争 전쟁",
    "western": "oeste faroeste vaquero* вестерн* 西部 서부",
    "drama": "drame drames dramma drammatic* драм* 剧情 ドラマ 드라마",
    "fantasy": "fantastique* фэнтези 奇幻 ファンタジー 판타지",
    "musical": "musicale musicales мюзикл* 歌舞 ミュージカル 뮤지컬",
    "noir": "нуар* 黑色电影 ノワール 누아르",
    "french": "français* francesa* francese francesi französisch* franse француз* 法国 フランス 프랑스",
    "italian": "italiano* italiana* italiani italien* italiaans* итальян* 意大利 イタリア 이탈리아",
    "german": "alemán alemana* alemão allemand* tedesc* deutsche* duits* немецк* 德国 ドイツ 독일",
    "spanish": "español* espanhol* espagnol* spagnol* spanisch* spaans* испанск* 西班牙 スペイン 스페인",
    "british": "británic* britannique* britannic* britisch* britse британск* 英国 イギリス 영국",
    "russian": "ruso rusa rusas russe russes russisch* русск* российск* 俄罗斯 ロシア 러시아",
    "japanese": "japonés japonesa* japonais* giappones* japanisch* japanse японск* 日本 邦画 일본",
    "chinese": "chino chinês chinesa* chinois* cinese cinesi chinesisch* китайск* 中国 중국",
    "korean": "corean* coréen* koreanisch* koreaans* корейск* 韩国 韓国 한국",
    "sad": "triste* traurig* llorar chorar pleurer piangere weinen грустн* 悲伤 泣ける 슬픈",
    "martial arts": "marciales marciais martiaux marziali kampfsport* 功夫 武术 カンフー",
    "christmas": "navidad* navideñ* natal natale noël weihnacht* kerst* рождеств* 圣诞 クリスマス",
    "space": "espacio espacial* espaço espace spazio weltraum* weltall космос* 太空 宇宙",
    "aliens": "extraterrestr* alienígena* alieni außerirdisch* инопланет* 外星",
    "time travel": "zeitreise* タイムトラベル 时间旅行 穿越",
    "prison": "cárcel prisão prigione carcere gefängnis* тюрьм* 监狱",
    "dog": "perro* cachorro* cães chien* cani hund hunde* собак* 狗 犬",
    "ghost": "fantasma* fantasmi fantôme* geister* 幽霊",
    "spy": "espía* espião espiões espion espions spie spionaggio spion* шпион* 间谍 スパイ",
    "heist": "atraco* robos assalto* braquage* rapina rapine",
    "sports": "deporte* esporte* спорт* 体育 スポーツ",
    "world war": "weltkrieg* wereldoorlog",
    "world": "mundial mondiale мировой мировую",
    "first": "primera primeira première prima erste*",
    "second": "segunda seconde deuxième seconda zweite* tweede втор*",
    "wwii": "二战",
    "years": "años ans années anni jahre jahren jaar лет",
    "without": "sin sem sans senza ohne zonder без 不要 不想 不是 不喜欢",
    "no": "não nada pas rien aucun* niente nicht nichts kein* geen niet не нет",
    "is out": "以外 じゃない ではない 苦手 嫌い 말고 빼고",
    "but": "pero mas mais ma aber maar но 但",
    "or": "o ou oder или 或",
    "and": "y e et und и",
    "like": "como comme wie",
    "": "película* peli pelis filme filmes filmen фильм* кино 电影 電影 映画 フィルム 영화 片 有没有 好看 "
    "推荐 一部 我想看 的 おすすめ 見たい 教えて ください 추천 해줘 想看 给我 "
    "quiero quero veux voudrais cherche voglio vorrei möchte suche хочу recomiend* recomend* "
    "consigli* посовету* посмотр* "
    "algo quelque chose qualcosa etwas ciencia científica libro* livro* livre* buch",
}
FUNCTION_WORDS = build_word_set(
    normalize_title(
        "un una uno unos unas um uma une des du de del della dei di da do dos das el la las los le les il lo gli os "
        "der die den dem ein eine einen einem een het van en em au aux al con com avec mit met para por pour per für "
        "voor sobre sur su sul sulla über von zum zu im que qui che je j ich ik eu yo moi mir mi mis mon ma mes meu "
        "minha mio mia mein meine meinen ver voir vedere guardare regarder sehen assistir busco cerco dame bitte favor "
        "favore buena bueno buenas bom boa bon bonne bel bello buon gut gute guten muy muito très molto sehr est es "
        "ist fait fa haga faça soir noche noite stasera heute abend esta ce cette toda toute tutta ganze d l dans "
        "про о об с для"
    )
)
ENGLISH_MARKERS = {word for word in STOP_WORDS if len(word) > 3} - {"film", "films", "come", "genre", "genres", "plus"}
ENGLISH_MARKERS |= build_word_set("the without and or but not for of to my")
_PARTICLES = build_word_set("de del van von")
_ELISION = re.compile(r"(?:d|l|j|qu|dell|sull|un)['’](?=\w{3})", re.IGNORECASE)
_COMPOUND = re.compile(r"(\w{4,}?)(?:film|filme|filmen)")
_UNSPACED_SCRIPT = re.compile("[\u1100-\u11ff\u3040-\u30ff\u4e00-\u9fff]")


def _build_pattern(words: str) -> str:
    """Build the alternation of `words`, normalized as tokens are."""
    return "|".join(normalize_title(word).replace(" ", "") + r"\w*" * word.endswith("*") for word in words.split())


_ENGLISH_WORDS = list(TRANSLATIONS)
_FOREIGN_WORD = re.compile("|".join(f"({_build_pattern(words)})" for words in TRANSLATIONS.values()))
_UNSPACED_WORD = re.compile(
    "|".join(
        f"({_build_pattern(' '.join(word for word in words.split() if word > '\u3000')) or '(?!)'})"
        for words in TRANSLATIONS.values()
    )
)


def _get_english_word(match: re.Match[str]) -> str:
    return _ENGLISH_WORDS[(match.lastindex or 0) - 1]


def _translate_word(word: str) -> str | None:
    if _UNSPACED_SCRIPT.search(word):
        return _UNSPACED_WORD.sub(lambda match: f" {_get_english_word(match)} ", word)
    if match := _FOREIGN_WORD.fullmatch(word):
        return _get_english_word(match)
    if match := _COMPOUND.fullmatch(word):  # "Horrorfilm"
        return match[1]
    return "" if word in FUNCTION_WORDS else None


def _is_name_particle(raw: str, tokens: Sequence[Token]) -> bool:
    """Return whether the middle token is part of a name, as in "Robert De Niro" and "Guillermo del Toro"."""
    if len(tokens) < 3 or raw.isupper():
        return False
    before, middle, after = (raw[token.start].isupper() for token in tokens)
    return after and (middle or (before and tokens[1].text in _PARTICLES and not tokens[0].text.startswith("film")))


def translate_tokens(raw: str, tokens: Sequence[Token]) -> dict[int, str]:
    """Return the English text of each foreign token, by position. It is empty if the message seems to be English."""
    translations = {}
    for position, token in enumerate(tokens):
        if token.text in FUNCTION_WORDS and position and _is_name_particle(raw, tokens[position - 1 : position + 2]):
            continue
        elision = _ELISION.match(raw, token.start, token.end)
        word = normalize_title(raw[elision.end() : token.end]) if elision else token.text
        translation = _translate_word(word)
        if translation is not None or elision:
            translations[position] = word if translation is None else translation
    # "Die Hard", "Sin City" and "con artists" have a foreign word each.
    english_count = sum(token.text in ENGLISH_MARKERS for token in tokens)
    foreign_count = sum(
        1 + (len(tokens[position].text) > 5 or tokens[position].text > "\u0400") for position in translations
    )
    return translations if foreign_count >= 2 + 2 * english_count else {}
