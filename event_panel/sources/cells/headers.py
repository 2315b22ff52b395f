"""What vendors and people call each column."""

import re
import unicodedata
from functools import lru_cache

from event_panel.recipe import Prices

_SPELLINGS = {
    "date": "date dates datetime timestamp tradedate tradingdate tradingday pricedate datadate observationdate"
    " dlycaldt caldt traddt",
    "asset": "asset ticker symbol tic permno security instrument stock code tscode sid tckrsymb",
    "open": "open pxopen openprice openprc dlyopen prcod opnpric",
    "high": "high pxhigh highprice askhi dlyhigh prchd hghpric",
    "low": "low pxlow lowprice bidlo dlylow prcld lwpric",
    "close": "close closelast pxlast closeprice closingprice clspric price lastprice last prc dlyprc dlyclose prccd",
    "adj_close": "adjclose adjustedclose adjustmentclose closeadj adjustedprice adjprice totreturnindexgrossdvds"
    " totalreturnindex totreturnindex",
    "volume": "volume vol pxvolume dlyvol cshtrd tottrdqty ttltrdqnty ttltradgvol totaltradedquantity noofshrs",
    "adj_volume": "adjvolume adjustedvolume",
    "split": "split splits splitratio stocksplits splitcoefficient splitfactor",
    "dividend": "dividend dividends exdividend dividendamount divcash divd",
    "return": "ret dlyret return returns dailyreturn dailyreturns totalreturn retx dlyretx",
    "price_factor": "cfacpr dlycumfacpr ajexdi",
    "return_factor": "trfd adjfactor adjustfactor adjustmentfactor cumadjfactor backadjustfactor foreadjustfactor"
    " hfqfactor cumadj splitadjustment factor",
    "share_factor": "cfacshr dlycumfacshr",
    "previous_close": "previousclose prevclose preclose priorclose prevcloseprice precloseprice prvsclsgpric"
    " previouscloseprice previousdayclose yesterdayclose",
    "change": "pctchg pctchange percentchange changepercent changepct chgpct chgpct1d pchange dailychange"
    " pctreturn returnpct retpct change chg",
    "id": "id identifier",
    "start": "start startdate from added dateadded listed listingdate linkdt namedt",
    "end": "end enddate to thru removed dateremoved delisted delistingdate linkenddt nameendt",
    "delisting_return": "delistingreturn dlret delret",
    "known_at": "knownat",
    "period": "period periodend periodending periodenddate fiscaldateending fiscalperiodend quarterend observationdate"
    " pends fpedats fiscalperiod",
    "announced_at": "announcedat",
    "event": "event",
    "source": "source",
    "value": "value",
}
# For each role, best first: `Close` wins over `Last`.
SPELLINGS = {role: words.split() for role, words in _SPELLINGS.items()}
FIELDS = tuple(role for role in Prices.roles if role not in ("date", "asset"))
BASES = ("adj_close", "close", "return")  # a price file needs one of them
KNOWN = frozenset(word for words in SPELLINGS.values() for word in words)
_CODE = re.compile(
    r"ticker|symbol|cusip|gvkey|perm[nc]o|sedol|figi|stkcd|(comp|company|firm|fund|sec|security|stock)_?(id|code|no)$"
    r"|(^|_)(isin|cik|ric|tic|oftic|conm|comnam|wkn|bbg|underlying)s?\d*(_|$)"
)
_NAME = re.compile(
    r"(?!event|series)(.*_)?((company|corp|firm|issuer|security|entity|acquir[eo]r)(name)?|name|id|identifier|code)"
)


@lru_cache(maxsize=20_000)
def squeezed(header: str) -> str:
    """`Adj. Close`, `<ADJ_CLOSE>`, `5. adj close` and `Adj Close (USD)` are all `adjclose`."""
    bare = re.sub(r"^\d+\. |(?<=\w) *[(\[](?![Aa]dj)[^)\]]*[)\]] *$", "", unicodedata.normalize("NFKC", header))
    return re.sub(r"[\W_]", "", bare).casefold()


@lru_cache(maxsize=20_000)
def is_identifier(header: str, or_name: bool = False) -> bool:
    """Whether the header is that of a security's code or, with `or_name`, of any column that names things."""
    words = column_key(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", header))
    return squeezed(header) in SPELLINGS["asset"] or bool(_CODE.search(words) or (or_name and _NAME.fullmatch(words)))


def folded(text: str) -> str:
    """A value without its letter case, width and final stop. A small letter between capitals counts, as in BCpC."""
    text = unicodedata.normalize("NFKC", text).strip().removesuffix(".")
    return text if re.fullmatch("[A-Z]+[a-z][A-Z]", text) else text.casefold()


def column_key(header: str) -> str:
    """How a rule names a stream's column. Letter case does not count, and a space is `_`."""
    name = unicodedata.normalize("NFKC", header).replace("%", " pct ")
    return re.sub(r"[\W_]+", "_", name).strip("_").casefold()
