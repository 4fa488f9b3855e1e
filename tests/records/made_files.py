"""Small files in the named formats, with made-up values."""

FEWS = """<?xml version="1.0" encoding="UTF-8"?>
<TimeSeries xmlns="http://www.wldelft.nl/fews/PI" version="1.2">
<timeZone>5.5</timeZone>
<series><header><type>instantaneous</type><locationId>007</locationId><parameterId>Q</parameterId>
<missVal>0.0</missVal><units>m3/s</units></header>
<event date="2021-07-01" time="05:30:00" value="1.5" flag="0"/>
<event date="2021-07-01" time="06:30:00" value="0" flag="0"/>
<event date="2021-07-01" time="07:30:00" value="3" flag="6"/>
<event date="2021-07-01" time="08:30:00" value="4" flag="5"/>
<event date="2021-07-01" time="09:30:00" value="5" flag="2"/>
</series>
<series><header><type>accumulative</type><locationId>007</locationId><parameterId>P</parameterId>
<missVal>NaN</missVal><units>mm</units></header>
<event date="2021-07-01" time="05:30:00" value="0"/>
<event date="2021-07-01" time="06:30:00" value="2"/>
</series></TimeSeries>
"""

USGS = """# U.S. Geological Survey
agency_cd\tsite_no\tdatetime\ttz_cd\t11_00060\t11_00060_cd
5s\t15s\t20d\t6s\t14n\t10s
USGS\t01000001\t2021-11-07 00:00\tEDT\t10\tP
USGS\t01000001\t2021-11-07 01:00\tEDT\t11\tP
USGS\t01000001\t2021-11-07 01:00\tEST\tIce\tP
USGS\t01000001\t2021-11-07 02:00\tEST\t13\tP
# Data provided for site 01000002
agency_cd\tsite_no\tdatetime\ttz_cd\t21_00065\t21_00065_cd\t22_00060\t22_00060_cd
5s\t15s\t20d\t6s\t14n\t10s\t14n\t10s
USGS\t01000002\t2021-11-07 03:00\tCST\t1.5\tP\t20\tP
USGS\t01000002\t2021-11-07 04:00\tCST\t1.6\tP\t21\tP
"""

GRDC = """# Title: GRDC STATION DATA FILE
# Time series: 2001-01 - 2001-02
# Last update: 2018-05-28
YYYY-MM-DD;hh:mm; Original; Calculated; Flag
2001-01-01;--:--;   20.000;   21.000;    1
2001-01-02;--:--; -999.000; -999.000; -999
2001-01-03;--:--;   22.000;   22.000;   99
2001-01-04;--:--;   23.000;   23.000; -999
"""

DWD = """STATIONS_ID;MESS_DATUM;  QN;RWS_DAU_10;RWS_10;RWS_IND_10;eor
 44;199912312340;    1;  10;   0.10;   1;eor
 44;199912312350;    1;-999;   -999;-999;eor
 44;199912312330;    1;  10;   0.30;   1;eor
 44;200001010000;    1;  10;   0.20;   1;eor
"""
